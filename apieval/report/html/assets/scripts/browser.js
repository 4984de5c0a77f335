// Keeps the address, the controls and the list of questions in step. The address is the one source of the view.

const PAGE_SIZE = 20;

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function startBrowser(data) {
  byId("found").before(byId("omissions").content);
  const list = byId("cards");
  const controls = [...byId("filters").querySelectorAll("[name]")];
  let matches = [];
  let pattern;
  let onShow = null;

  // A history entry keeps its place. The browser alone would scroll before the cards are back.
  const remember = () => history.replaceState({ shown: list.children.length, top: scrollY }, "");

  function showMore(count = PAGE_SIZE) {
    const cards = matches.slice(list.children.length, list.children.length + count).map((match) => cardOf(data, match, pattern));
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

  function offerOnly(view) {
    const own = data.questions.filter((question) => !view.benchmark || question.benchmark === view.benchmark);
    const runs = new Set(own.flatMap((question) => question.answers.map((answer) => answer.name.dataset.key)));
    const choices = { task: new Set(own.map(({ task }) => task)), tag: new Set(own.flatMap(({ tags }) => tags)), run: runs, other: runs };
    for (const [name, offered] of Object.entries(choices)) {
      for (const option of byId(name)?.options ?? []) option.hidden = Boolean(view.benchmark && option.value) && !offered.has(option.value) && !option.selected;
    }
  }

  function showView() {
    const { view } = readAddress();
    for (const name of ["run", "other"]) view[name] &&= data.keys.get(view[name]) ?? view[name];
    for (const control of controls) setControl(control, view[control.name]);
    if (onShow === addressOf(view)) return;
    onShow = addressOf(view);
    // Going to another section keeps the view.
    for (const link of document.querySelectorAll("nav a")) link.href = addressOf(view, link.hash.slice(1).split("?")[0]);
    offerOnly(view);
    matches = matchesOf(data, view);
    pattern = view.pattern;
    byId("save").hidden = !matches.length;
    byId("found").textContent = status(view);
    byId("clear").hidden = onShow === addressOf({});
    list.replaceChildren();
    showMore(Math.max(PAGE_SIZE, history.state?.shown ?? 0));
  }

  function goToSection() {
    const section = byId(readAddress().section);
    section?.scrollIntoView();
    section?.focus({ preventScroll: true });
  }

  byId("filters").addEventListener("input", () => {
    history.replaceState({}, "", addressOf(Object.fromEntries(controls.map(({ name, value }) => [name, value]))));
    showView();
  });
  byId("more").addEventListener("click", () => {
    const [first] = showMore();
    first.focus({ preventScroll: true });
    first.scrollIntoView();
    remember();
  });
  byId("save").addEventListener("click", () => save("questions.csv", csvOf(data, matches)));
  // A link is followed here, since the browser cannot find a section whose name has filters after it.
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='#']");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    remember();
    if (link.hash !== location.hash) history.pushState({}, "", link.hash);
    showView();
    goToSection();
  });
  addEventListener("hashchange", () => {
    showView();
    if (!history.state) goToSection();
    else if ("top" in history.state) scrollTo(0, history.state.top);
  });
  addEventListener("pageshow", showView);
  showView();
  goToSection();
}

loadData().then(startBrowser, (error) => {
  byId("found").textContent = `The questions could not be read. The file is damaged, or this browser is too old. ${error}`;
});
