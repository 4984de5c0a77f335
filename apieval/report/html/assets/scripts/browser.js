// Keeps the address, the controls and the list of questions in step. The address is the one source of the view.

const PAGE_SIZE = 20;
// The state of a history entry to which the browser will scroll back by itself.
const VISITED = "visited";

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function startBrowser(data) {
  byId("found").before(byId("omissions").content);
  const list = byId("cards");
  const controls = [...byId("filters").querySelectorAll("[name]")];
  let matches = [];
  let onShow = null;

  function showMore() {
    const cards = matches.slice(list.children.length, list.children.length + PAGE_SIZE).map((match) => cardOf(data, match));
    list.append(...cards);
    byId("more").hidden = list.children.length === matches.length;
    return cards;
  }

  function status(view) {
    const found = `${matches.length.toLocaleString("en")} of ${counted(data.questions.length, "question")}`;
    const answers = matches.reduce((sum, match) => sum + match.answers.length, 0);
    return view.outcome && answers !== matches.length ? `${found}, with ${counted(answers, "such answer")}` : found;
  }

  function setControl(control, value = "") {
    // An address from another report may name a choice that this one lacks. The menu still shows what is in force.
    if (control.options && ![...control.options].some((option) => option.value === value)) control.add(new Option(value));
    if (control.value !== value) control.value = value;
  }

  function showView() {
    const { view } = readAddress();
    for (const control of controls) setControl(control, view[control.name]);
    if (onShow === addressOf(view)) return;
    onShow = addressOf(view);
    // Going to another section keeps the view.
    for (const link of document.querySelectorAll("nav a")) link.href = addressOf(view, link.hash.slice(1).split("?")[0]);
    matches = matchesOf(data, view);
    byId("found").textContent = status(view);
    byId("clear").hidden = onShow === addressOf({});
    list.replaceChildren();
    showMore();
  }

  function goToSection() {
    const section = byId(readAddress().section);
    section?.scrollIntoView();
    section?.focus({ preventScroll: true });
  }

  byId("filters").addEventListener("input", () => {
    history.replaceState(VISITED, "", addressOf(Object.fromEntries(controls.map(({ name, value }) => [name, value]))));
    showView();
  });
  byId("more").addEventListener("click", () => {
    const [first] = showMore();
    first.focus({ preventScroll: true });
    first.scrollIntoView();
  });
  // A link is followed here, since the browser cannot find a section whose name has filters after it.
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='#']");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    history.replaceState(VISITED, "");
    if (link.hash !== location.hash) history.pushState(VISITED, "", link.hash);
    showView();
    goToSection();
  });
  addEventListener("hashchange", () => {
    showView();
    if (history.state !== VISITED) goToSection();
  });
  addEventListener("pageshow", showView);
  showView();
  goToSection();
}

loadData().then(startBrowser, (error) => {
  byId("found").textContent = `The questions could not be read. The file is damaged, or this browser is too old. ${error}`;
});
