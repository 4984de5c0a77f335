// One card a question. Text from a run enters the page only as text nodes.

const LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
const ANSWERS_ON_SHOW = 4;
const FOLDED = {
  prompt: "Prompt",
  description: "The model's description",
  thoughts: "Thoughts",
  judgePrompt: "The judge's prompt",
  judgeReply: "The judge's reply",
};
const PATTERNS = { "same-mistake": "same wrong answer in every run", "text-only": "right with no video", "single-frame": "right from one frame" };

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

// Its content is made when it is first opened, as a card may have hundreds of folds.
function fold(className, summary, content) {
  const made = element("details", className, element("summary", "", summary));
  made.addEventListener("toggle", () => made.append(...[content()].flat()), { once: true });
  return made;
}

const runName = (answer) => answer.name.content.cloneNode(true);
const runChip = (answer) => runName(answer).querySelector(".chip");

function figureOf(content, label, alt) {
  const image = Object.assign(new Image(), { alt, src: `data:image/webp;base64,${content}` });
  const button = element("button", "frame", image);
  button.title = "Enlarge or shrink";
  button.addEventListener("click", () => button.closest(".strip").classList.toggle("large"));
  return element("figure", "", button, element("figcaption", "", label));
}

// The sound and the pictures that went beside the video.
function besideOf({ frames }, { caption, pictures, sound }, whose) {
  const { contents } = frames.beside;
  const figures = pictures.map(([picture, label]) => figureOf(contents[picture], label, label));
  const player = sound !== null && Object.assign(element("audio"), { controls: true, preload: "none" });
  if (player) player.src = `data:audio/mpeg;base64,${contents[sound]}`;
  const footnote = element("p", "footnote", whose && runChip(whose), " ", caption);
  return element("div", "seen beside", figures.length && element("div", "strip", ...figures), player, footnote);
}

function stripOf({ frames }, [caption, shown], whose) {
  const figures = shown.map(([picture, label]) => figureOf(frames.pictures[picture], label, `Frame ${label}`));
  const footnote = element("p", "footnote", whose && runChip(whose), " ", frames.captions[caption]);
  return element("div", "seen", figures.length && element("div", "strip", ...figures), footnote);
}

// Beside each option stand the runs that chose it.
function optionsOf({ texts }, question) {
  const lines = question.options.map((text, index) => {
    const choosers = question.answers.filter((answer) => answer.chose === index);
    const chips = element("span", "choosers", ...choosers.map(runChip));
    const right = question.right.includes(index);
    const tick = right && element("span", "tick", " ✓ right answer");
    return element("li", right && "right", element("b", "", LETTERS[index]), element("span", "", texts[text], tick, chips));
  });
  return element("ul", "options", ...lines);
}

function sequenceOf({ texts }, steps) {
  const cell = (tag, text, className) => element(tag, className, text);
  const head = element("tr", "", ...["Place", "Right answer", "Read as"].map((text) => cell("th", text)));
  const rows = steps.map(([place, gold, read]) => {
    const [className, sign] = gold === read ? ["right", "✓"] : ["mistaken", "✗"];
    return element("tr", "", cell("th", texts[place]), cell("td", texts[gold]), cell("td", `${sign} ${texts[read]}`, className));
  });
  return element("table", "sequence", element("thead", "", head), element("tbody", "", ...rows));
}

function readingOf({ texts }, answer) {
  const read = "read" in answer ? ["Read as ", element("b", "", texts[answer.read])] : ["No clear answer"];
  const place = "place" in answer && `${"read" in answer ? ", from" : " in"} ${texts[answer.place]}`;
  const remarks = "remarks" in answer && texts[answer.remarks];
  return element("p", "reading", ...read, place, ". ", remarks);
}

// A long reply opens at its end, where its answer usually is.
const toTheEnd = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    target.scrollTop = target.scrollHeight;
    toTheEnd.unobserve(target);
  }
});

function replyOf(text) {
  const reply = element("pre", "reply", text);
  toTheEnd.observe(reply);
  return reply;
}

// A turn in which the model called its tool, with the frames that each call got.
function turnOf(data, { title, said, calls }) {
  const { texts } = data;
  const shown = calls.flatMap((call) => [
    element("pre", "call", texts[call.words]),
    element("p", "footnote", texts[call.result]),
    call.strip && stripOf(data, call.strip),
  ]);
  return element("div", "turn", element("p", "label", texts[title]), texts[said] && element("pre", "", texts[said]), ...shown);
}

function answerOf(data, answer, stripOnShow) {
  const { texts } = data;
  const failed = answer.outcome === "failed";
  const folds = Object.entries(FOLDED)
    .filter(([field]) => field in answer)
    .map(([field, name]) => fold(field, name, () => element("pre", "", texts[answer[field]])));
  if (answer.turns) folds.unshift(fold("turns", "Its tool calls", () => answer.turns.map((turn) => turnOf(data, turn))));
  if (answer.strip !== stripOnShow) folds.unshift(fold("frames", "Its frames", () => stripOf(data, answer.strip)));
  const outcome = element("span", `outcome ${answer.outcome}`, answer.outcome);
  return element(
    "div",
    "answer",
    element("div", "meta", outcome, runName(answer), answer.repeat && element("span", "quiet", `repeat ${answer.repeat}`)),
    (!failed || "reply" in answer) && replyOf(texts[answer.reply]),
    failed ? element("p", "label", "Error, not the model's reply") : readingOf(data, answer),
    failed && element("pre", "error", texts[answer.error]),
    answer.steps && sequenceOf(data, answer.steps),
    element("div", "folded", ...folds),
  );
}

function linkTo({ benchmark, id }) {
  return Object.assign(element("a", "id", id), { href: addressOf({ benchmark, id }) });
}

// Beside each question stand the runs that got it right.
function groupOf({ texts }, [tag, members]) {
  const lines = members.map((member) => {
    const right = member.answers.filter((answer) => answer.outcome === "correct");
    const verdict = right.length ? element("span", "choosers", " ✓ ", ...right.map(runChip)) : " (no run got it right)";
    return element("li", "", linkTo(member), " ", texts[member.text], verdict);
  });
  const heading = element("p", "label", `The questions of this ${tag} are scored together`);
  return element("div", "group footnote", heading, element("ol", "", ...lines));
}

function headOf(question) {
  const facts = [!byId("benchmark").parentNode.hidden && question.benchmark, !question.id.startsWith(`${question.task}/`) && question.task, ...question.tags];
  const flags = question.patterns.map((pattern) => PATTERNS[pattern] && element("span", "caveat", PATTERNS[pattern]));
  return element("div", "meta", linkTo(question), element("span", "quiet", [...new Set(facts)].filter(Boolean).join(" · ")), ...flags);
}

function cardOf(data, { question, answers, others }, pattern) {
  const { texts } = data;
  // The answers that the filters are about come first, with one of the second run's among them.
  const probes = pattern === "shortcut" ? question.patterns : [pattern];
  const evidence = answers.filter((answer) => answer.probe && probes.includes(answer.probe) && answer.outcome === "correct");
  const ordered = [...new Set([...evidence, answers[0], ...others.slice(0, 1), ...answers, ...others, ...question.answers])];
  const cut = ordered.length > ANSWERS_ON_SHOW + 1 ? ANSWERS_ON_SHOW : ordered.length;
  const pictured = ordered.find((answer) => answer.strip?.[1].length) ?? ordered[0];
  const whose = ordered.some((answer) => answer.strip !== pictured.strip) && pictured;
  const accompanied = ordered.find((answer) => answer.beside);
  const whoseBeside = ordered.some((answer) => answer.beside !== accompanied?.beside) && accompanied;
  const listed = (some) => element("div", "answers", ...some.map((answer) => answerOf(data, answer, pictured.strip)));
  const gold = !question.options ? ["The right answer is ", element("b", "", texts[question.gold]), "."] : [];
  const correct = ordered.filter((answer) => answer.outcome === "correct").length;
  const tally = `. Of all ${ordered.length}, ${correct} correct`;
  const card = element(
    "article",
    "card question",
    headOf(question),
    element("h3", "", texts[question.text]),
    pictured.strip && stripOf(data, pictured.strip, whose),
    accompanied && besideOf(data, accompanied.beside, whoseBeside),
    element("p", "footnote video", texts[question.video]),
    "judgeQuestion" in question && element("p", "gold", "The judge answers from the caption: ", texts[question.judgeQuestion]),
    question.options && optionsOf(data, question),
    element("p", "gold", ...gold),
    ...question.groups.map((group) => groupOf(data, group)),
    listed(ordered.slice(0, cut)),
    cut < ordered.length && fold("rest", `${ordered.length - cut} more answers${tally}`, () => listed(ordered.slice(cut))),
  );
  card.tabIndex = -1;
  return card;
}
