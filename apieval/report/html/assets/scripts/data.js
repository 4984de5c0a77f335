// Reading the data that the page carries. Large data is gzipped, and long texts are places in one list.

const byId = (id) => document.getElementById(id);

async function unpacked(id) {
  const holder = byId(id);
  if (holder.type === "application/json") return JSON.parse(holder.textContent);
  const binary = atob(holder.textContent);
  const bytes = new Uint8Array(binary.length);
  for (let place = 0; place < bytes.length; place++) bytes[place] = binary.charCodeAt(place);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

async function loadData() {
  const { texts, questions } = await unpacked("question-data");
  const frames = await unpacked("frame-data");
  const names = new Map([...document.querySelectorAll("template[data-run]")].map((name) => [name.dataset.run, name]));
  for (const { benchmark, answers } of questions) {
    for (const answer of answers) answer.name = names.get(`${answer.run} ${benchmark}`);
  }
  // An address may name a run by its number on this page, or by its key, which links use.
  const keys = new Map([...names].map(([run, name]) => [run.split(" ")[0], name.dataset.key]));
  const answers = questions.flatMap((question) => question.answers);
  const looks = answers.flatMap((answer) => answer.turns ?? []).flatMap((turn) => turn.calls).filter((call) => call.hasFrames);
  if (frames) [...answers, ...looks].forEach((showing, place) => (showing.strip = frames.strips[frames.of[place]]));
  if (frames?.beside) answers.forEach((answer, place) => (answer.beside = frames.beside.shown[frames.beside.of[place]]));
  // A question's `groups` become a tag and the group's questions, in their order.
  const groups = new Map();
  for (const question of questions) {
    question.groups = (question.groups ?? []).map(([tag, name, place]) => {
      const key = JSON.stringify([question.benchmark, tag, name]);
      if (!groups.has(key)) groups.set(key, []);
      groups.get(key)[place] = question;
      return [tag, groups.get(key)];
    });
  }
  return { texts, questions, frames, keys };
}
