// The find-and-replace dialog. Only what its preview shows can be applied.

import { ask, counted, element, inTurn, report, say } from "./server.js";

const dialog = document.getElementById("replace"), form = dialog.querySelector("form");
const fields = form.elements, summary = form.querySelector("[role=status]"), changes = form.querySelector("ul");

export function setUpReplacing(currentFilter, afterwards) {
  let ticket, timer, latest = 0;

  function preview() {
    const mine = ++latest;
    fields.apply.disabled = true;
    clearTimeout(timer);
    timer = setTimeout(() => inTurn(async () => {
      if (mine !== latest) return;
      if (!fields.find.value) return show("", []);
      const replacement = { find: fields.find.value, put: fields.put.value };
      for (const name of ["wholeWords", "matchCase", "inKeywords"]) replacement[name] = fields[name].checked;
      try {
        const answer = await ask("preview", { replacement, filter: fields.filtered.checked ? currentFilter() : {} });
        if (mine !== latest) return;
        const { count, changes: { length } } = answer;
        const first = length < count ? ` The first ${length} are shown.` : "";
        show(count ? `${counted(count)} will change, and a changed caption counts as yours.${first}` : "Nothing would change.", answer.changes);
        ticket = answer.ticket;
        fields.apply.disabled = !count;
      } catch (error) {
        show(error.message, []);
      }
    }), 200);
  }

  form.oninput = preview;
  form.onsubmit = event => {
    event.preventDefault();
    dialog.close();
    say("Replacing…");
    inTurn(async () => {
      const outcome = await ask("replace", { ticket });
      await afterwards();
      report("Replaced", outcome);
    });
  };
  return () => {
    dialog.showModal();
    fields.find.select();
    preview();
  };
}

function show(message, found) {
  summary.textContent = message;
  changes.replaceChildren(...found.map(([name, [text, keywords], [newText, newKeywords]]) => element(
    "li", {}, element("div", { className: "note" }, name),
    ...difference("", text, newText), ...difference("Keywords: ", keywords.join(", "), newKeywords.join(", ")),
  )));
}

/** One line, with the words from the first change to the last struck out and put in. */
function difference(lead, before, after) {
  if (before === after) return [];
  const [old, fresh] = [before, after].map(text => text.split(/([\s.,]+)/)), start = [], end = [];
  while (old.length && old[0] === fresh[0]) start.push(old.shift()), fresh.shift();
  while (old.length && old.at(-1) === fresh.at(-1)) end.unshift(old.pop()), fresh.pop();
  const marked = [element("del", {}, old.join("")), element("ins", {}, fresh.join(""))];
  return [element("div", { dir: "auto" }, lead, start.join(""), ...marked, end.join(""))];
}
