// The page: its filters, its counts and its keys.

import { STATES, unsaved } from "./card.js";
import { List } from "./list.js";
import { setUpReplacing } from "./replace.js";
import { ask, counted, inTurn, isBusy, news, report, say, status } from "./server.js";

const byId = id => document.getElementById(id), number = n => n.toLocaleString("en");
const list = new List(byId("cards")), filter = byId("filter");
const currentFilter = () => Object.fromEntries(new FormData(filter));
const openReplacing = setUpReplacing(currentFilter, () => list.reload());
let typing, listed;

/** The order holds until the filter changes, so that no card moves while it is worked on. */
async function find() {
  const wanted = currentFilter(), { ids } = await ask("find", { filter: wanted });
  await list.showAll(ids);
  listed = JSON.stringify(wanted);
  byId("nothing").hidden = ids.length > 0;
  byId("count").textContent = (ids.length < status.all ? `${number(ids.length)} of ` : "") + counted(status.all);
}

function offer(menu, options) {
  for (const [value, name, count = 0] of options) {
    let option = [...menu.options].find(each => each.value === value);
    if (!option) menu.add(option = new Option("", value));
    const text = `${name} (${number(count)})`;
    if (option.text !== text) option.text = text;
    option.hidden = option.disabled = !count && !option.selected;
  }
}

news.addEventListener("status", () => {
  const { all, states, kinds, canUndo, canRedo } = status;
  Object.assign(byId("progress"), { max: all, value: states.done });
  byId("left").textContent = states.todo ? `${number(states.todo)} of ${number(all)} left to do` : "All done";
  for (const [button, isPossible] of [[byId("undo"), canUndo], [byId("redo"), canRedo]]) {
    if (!isPossible && document.activeElement === button) list.node.focus({ preventScroll: true });
    button.disabled = !isPossible;
  }
  const names = { todo: "Left to do", done: "Done", ...STATES };
  offer(filter.elements.state, Object.entries(names).map(([state, name]) => [state, name, states[state]]));
  offer(filter.elements.kind, Object.entries(kinds).map(([kind, count]) => [kind, kind, count]));
});

function takeBack(what) {
  const inText = document.activeElement.matches("textarea");
  inTurn(async () => {
    if (!(what === "undo" ? status.canUndo : status.canRedo)) return say(`Nothing to ${what}.`);
    const outcome = await ask(what);
    await list.reload();
    if (outcome.changed.length === 1) await list.focus(list.ids.indexOf(outcome.changed[0]), inText);
    report(what === "undo" ? "Undone" : "Redone", outcome);
  });
}

function refresh() {
  inTurn(async () => {
    await ask("refresh");
    await list.reload();
  });
}

const PAGE_KEYS = {
  "/": () => filter.elements.words.select(),
  "?": () => byId("help").showModal(),
  r: openReplacing,
  u: event => takeBack(event.shiftKey ? "redo" : "undo"),
  home: () => list.focus(0),
  end: () => list.focus(list.ids.length - 1),
};
const STEPS = { j: 1, arrowdown: 1, pagedown: 1, k: -1, arrowup: -1, pageup: -1 };

/** What a key does where the focus is, if anything. */
function actionFor(event) {
  const { target } = event, key = event.key.toLowerCase(), card = target.closest("article")?.card;
  const isField = target.matches("input, textarea, select");
  if (event.ctrlKey || event.metaKey) {
    // Typing that is not saved yet is the browser's to undo.
    const isOurs = !event.altKey && (!isField || (target === card?.text && !card.isTyped));
    if (isOurs && key === "z") return () => takeBack(event.shiftKey ? "redo" : "undo");
    if (isOurs && key === "y") return () => takeBack("redo");
    if (key !== "enter") return;
  }
  if (event.altKey) return;
  if (card && target === card.text) {
    if (key === "escape") return () => { card.dropTyped(); card.node.focus(); };
    // A key that is held down would approve captions that nobody has seen.
    if (key === "enter" && !event.shiftKey) return () => event.repeat || (card.accept(), list.focus(card.place + 1, true));
  } else if (card && target === card.keyword) {
    if (key === "escape") return () => { target.value = ""; card.node.focus(); };
    if (key === "enter") return () => card.addKeywords();
  }
  if (isField) return;
  if (Object.hasOwn(PAGE_KEYS, key)) return PAGE_KEYS[key];
  if (Object.hasOwn(STEPS, key) && card) return () => list.focus(card.place + STEPS[key]);
  if (key === "j" || key === "k") {
    return () => list.focus(list.cards.find(each => each.node.getBoundingClientRect().top > 0)?.place ?? 0);
  }
  if (!card) return;
  if (/^[1-9]$/.test(key)) return () => card.pick(key - 1);
  if (key === "e" || (key === "enter" && target === card.node)) return () => list.focus(card.place, true);
  if (key === "a") return () => event.repeat || (card.accept(), list.focus(card.place + 1));
  if (key === "t") return () => card.keyword.focus();
  if (key === "w") return () => card.withdraw();
  if (key === "v") return () => card.enlarge();
}

addEventListener("keydown", event => {
  // Safari tells the Enter that ends an input method's word only by this code.
  if (event.isComposing || event.keyCode === 229 || document.querySelector("dialog[open]")) return;
  const action = actionFor(event);
  if (action) event.preventDefault(), action(event);
});

function findIfChanged() {
  clearTimeout(typing);
  return inTurn(() => listed === JSON.stringify(currentFilter()) || find());
}

filter.oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(findIfChanged, 150);
};
filter.onsubmit = event => {
  event.preventDefault();
  clearTimeout(typing);
  inTurn(async () => { await find(); await list.focus(0); });
};
byId("undo").onclick = () => takeBack("undo");
byId("redo").onclick = () => takeBack("redo");
byId("open-replace").onclick = openReplacing;
byId("open-help").onclick = PAGE_KEYS["?"];
for (const button of document.querySelectorAll("[data-close]")) button.onclick = () => button.closest("dialog").close();

addEventListener("focus", refresh);  // the person may come from an editor, or from a new run
addEventListener("beforeunload", event => {
  list.cards.forEach(card => card.saveTyped());
  if (isBusy() || unsaved.size) event.preventDefault();
});

inTurn(async () => {
  await find();
  await list.focus(0);
  say(`Changes are saved at once in ${status.places.join(" and ")}. Press ? for the keys.`);
  // The first screen, pictures included, does not wait for a look at every file.
  await Promise.allSettled([...list.node.querySelectorAll("img")].map(picture => picture.decode()));
  const counts = JSON.stringify(status.states);
  await ask("refresh");
  const isUntouched = scrollY === 0 && document.activeElement === list.cards[0]?.node;
  if (counts === JSON.stringify(status.states) || !isUntouched) return list.reload();
  await find();
  await list.focus(0);
});
