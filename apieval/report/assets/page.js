// The browser of questions. Text from a run enters the page only as text nodes.
"use strict";

const PAGE_SIZE = 20;
const LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
const OUTCOMES = ["correct", "wrong", "unparsed", "truncated", "refused", "failed"];
const SEARCHED = ["id", "video", "question", "prompt", "reply", "thoughts", "description", "error"];
const FOLDED = { prompt: "Prompt", description: "The model's description", thoughts: "Thoughts", video: "Video" };

const byId = (id) => document.getElementById(id);
const { texts, items } = JSON.parse(byId("question-data").textContent);
const frames = JSON.parse(byId("frame-data").textContent);
let lowerTexts = null;
let matches = [];

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

function stripOf(index) {
  if (!frames) return null;
  const [caption, shown] = frames.strips[frames.of[index]];
  const figures = shown.map(([picture, label]) => {
    const image = Object.assign(new Image(), { alt: `Frame ${label}` });
    image.src = `data:image/webp;base64,${frames.pictures[picture]}`;
    return element("figure", "", image, element("figcaption", "", label));
  });
  const strip = figures.length && element("div", "strip", ...figures);
  return element("div", "seen", strip, element("p", "footnote", frames.captions[caption]));
}

function optionsOf(item) {
  if (!item.options) return null;
  const [gold, read] = [item.gold, item.read].map((answer) => [answer].flat());
  // Of a sequence's many options, those that neither side names say nothing. The prompt has them all.
  const listed = (letter) => !Array.isArray(item.gold) || gold.includes(letter) || read.includes(letter);
  const lines = item.options.map((text, index) => {
    const letter = LETTERS[index];
    const marks = letter === item.gold ? "right" : letter === item.read && item.outcome === "wrong" ? "mistaken" : "";
    return listed(letter) && element("li", marks, element("b", "", letter), texts[text]);
  });
  return element("ul", "options", ...lines);
}

function readingOf(item) {
  const written = (answer) => element("b", "", [answer].flat().join(", "));
  const rule = item.rule && element("span", "", " by the rule ", element("code", "", item.rule));
  const read = item.read === null ? ["No answer read"] : ["Read as ", written(item.read)];
  return element("p", "reading", ...read, rule, ". The right answer is ", written(item.gold), ".");
}

function cardOf(index) {
  const item = items[index];
  const [task, id] = [texts[item.task], texts[item.id]];
  const where = [!id.startsWith(`${task}/`) && task, id, item.repeat && `repeat ${item.repeat}`].filter(Boolean).join(" · ");
  const outcome = element("span", `outcome ${item.outcome}`, item.outcome);
  const run = byId(`run-${item.run}`).content.cloneNode(true);
  const failed = item.outcome === "failed";
  const reply = element(
    "div",
    "",
    element("span", "label", failed ? "Error, not the model's reply" : "Reply"),
    element("pre", "reply", texts[failed ? item.error : item.reply]),
    !failed && readingOf(item),
  );
  const folded = Object.entries(FOLDED)
    .filter(([field]) => field in item)
    .map(([field, name]) => element("details", field, element("summary", "", name), element("pre", "", texts[item[field]])));
  return element(
    "article",
    "card answer",
    element("div", "meta", outcome, element("span", "quiet where", where), run),
    element("h3", "", texts[item.question]),
    stripOf(index),
    element("div", "exchange", optionsOf(item), reply),
    element("div", "folded", ...folded),
  );
}

function showMore() {
  const list = byId("answers");
  list.append(...matches.slice(list.children.length, list.children.length + PAGE_SIZE).map(cardOf));
  byId("more").hidden = list.children.length === matches.length;
}

function textsWith(words) {
  lowerTexts ??= texts.map((text) => text.toLowerCase());
  return lowerTexts.map((text) => text.includes(words));
}

function filter() {
  const chosen = ["run", "task", "outcome"].map((field) => [field, byId(field).value]).filter(([, value]) => value);
  const words = byId("words").value.trim().toLowerCase();
  const hits = words && textsWith(words);
  const fits = (item) =>
    chosen.every(([field, value]) => String(item[field]) === value) &&
    (!hits || SEARCHED.some((field) => hits[item[field]]));
  matches = [...items.keys()].filter((index) => fits(items[index]));
  byId("found").textContent = `${matches.length.toLocaleString("en")} of ${items.length.toLocaleString("en")} answers`;
  byId("answers").replaceChildren();
  showMore();
}

const tasks = [...new Set(items.map((item) => item.task))].sort((a, b) => texts[a].localeCompare(texts[b]));
byId("task").append(...tasks.map((task) => new Option(texts[task], task)));
const outcomes = OUTCOMES.filter((outcome) => items.some((item) => item.outcome === outcome));
byId("outcome").append(...outcomes.map((outcome) => new Option(outcome, outcome)));
document.querySelector("search").addEventListener("input", filter);
byId("more").addEventListener("click", showMore);
filter();
