// Which questions a view selects, and which of their answers it is about.

const SEARCHED = ["prompt", "reply", "thoughts", "description", "error", "judgeReply"];

// As in the scores, a failed or unjudged question is no mistake of the model's.
const isMissed = (answer) => answer.outcome !== "correct" && !answer.uncounted;

function answersWith(question, run, outcome) {
  const fits = (answer) => (outcome === "not-correct" ? isMissed(answer) : !outcome || answer.outcome === outcome);
  return question.answers.filter((answer) => (!run || answer.name.dataset.key === run) && fits(answer));
}

function textSearch(data, words) {
  // A whole id means that question alone, though it begins many other ids.
  if (data.questions.some((question) => question.id === words)) return (question) => question.id === words;
  const pattern = new RegExp(words.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
  const hits = data.texts.map((text) => pattern.test(text));
  const inAnswer = (answer) => SEARCHED.some((field) => hits[answer[field]]);
  return (question, answers) => {
    const inQuestion = [question.text, question.gold, question.video, ...(question.options ?? [])].some((text) => hits[text]);
    return inQuestion || pattern.test(question.id) ? true : answers.filter(inAnswer);
  };
}

function isInView(question, view) {
  return (
    ["id", "benchmark", "task"].every((field) => !view[field] || question[field] === view[field]) &&
    (!view.tag || question.tags.includes(view.tag)) &&
    (!view.pattern || question.patterns.includes(view.pattern))
  );
}

// Each match has the answers that the first run's filters select, and those that the second's do.
function matchesOf(data, view) {
  const words = view.words?.trim();
  const search = words && textSearch(data, words);
  const compares = view.other || view["other-outcome"];
  const matches = data.questions.flatMap((question) => {
    if (!isInView(question, view)) return [];
    let answers = answersWith(question, view.run, view.outcome);
    const found = search ? search(question, answers) : true;
    if (found !== true) answers = found || [];
    const rivals = compares ? answersWith(question, view.other, view["other-outcome"]) : [];
    const others = rivals.filter((rival) => answers.some((answer) => answer.run !== rival.run));
    return answers.length && (!compares || others.length) ? [{ question, answers, others }] : [];
  });
  return view.pattern === "same-mistake" ? matches.sort((a, b) => b.question.agreeing - a.question.agreeing) : matches;
}
