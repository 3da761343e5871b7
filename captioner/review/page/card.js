// One picture with its label, and the edits that can be made to it.

import { ask, element, inTurn, say, status, warn } from "./server.js";

export const STATES = {
  problem: "Cannot be saved",
  conflict: "Two texts",
  empty: "No caption",
  doubtful: "Doubtful",
  unchecked: "Unchecked",
  approved: "Approved",
  written: "By a person",
};
export const unsaved = new Map();  // by id, the cards whose text was refused: they outlive scrolling
const template = document.getElementById("card").content.firstElementChild;

export class Card {
  #pending = 0;
  #seen;  // the texts that the person has had before them, which alone an edit may replace
  #refusal = "";

  constructor(row) {
    this.node = document.importNode(template, true);
    this.node.card = this;
    this.text = this.#part("textarea");
    this.keyword = this.#part(".keywords input");
    this.text.ariaLabel = `Caption of ${row.name}`;
    this.#part(".name").textContent = row.name;
    for (const part of ["name", "state", "warning"]) this.#part(`.${part}`).id = `${part}-${row.id}`;
    this.node.setAttribute("aria-labelledby", `name-${row.id}`);
    this.text.setAttribute("aria-describedby", `state-${row.id} warning-${row.id}`);
    this.#part(".picture").ariaLabel = `Enlarge ${row.name}`;
    this.#part("img").onerror = () => Object.assign(this.#part(".picture"), { disabled: true, ariaLabel: null });
    this.#part(".picture").onclick = () => this.enlarge();
    this.#part(".approve").onclick = () => { this.node.focus(); this.accept(); };
    this.#part(".withdraw").onclick = () => this.withdraw();
    this.text.onblur = () => this.saveTyped();
    this.keyword.onblur = () => this.addKeywords();
    this.show(row);
  }

  get isTyped() {
    return this.#seen !== undefined && this.text.value.trim() !== this.#seen[0];
  }

  /** What is being typed stays, and is still checked against the text that it began from. */
  show(row) {
    if (this.#pending) return;
    if (!this.isTyped) {
      if (this.text.value.trim() !== row.text) this.text.value = row.text;
      this.#seen = [row.text, ...row.rivals];
    }
    this.row = row;
    this.#draw();
  }

  /** Saves what was typed, or else approves the caption as it is. */
  accept() {
    if (this.isTyped || this.row.rivals.length) return this.#write(this.text.value);
    if (this.#pending && this.#seen[0] !== this.row.text) return;  // saved on leaving the field
    if (this.#seen[0]) this.#send("approve", { seen: { [this.row.id]: this.#seen } }, "Approved");
  }

  /** After a refusal, only Enter or the button saves. */
  saveTyped() {
    if (this.isTyped && !unsaved.has(this.row.id)) this.#write(this.text.value);
  }

  dropTyped() {
    this.text.value = this.#seen[0];
    this.#setRefusal("");
    this.show(this.row);
  }

  pick(place) {
    const text = this.#choices()[place];
    if (text === undefined) return;
    this.node.focus();
    this.#write(text);
  }

  withdraw() {
    this.node.focus();
    this.#write("");
  }

  addKeywords() {
    const typed = this.keyword.value, add = typed.split(",").filter(word => word.trim());
    this.keyword.value = "";
    if (add.length) this.#send("tag", { id: this.row.id, add }, `Added ${typed} to`);
  }

  enlarge() {
    const viewer = document.getElementById("viewer");
    const picture = element("img", { src: `large/${this.row.id}`, alt: this.row.text || this.row.name });
    viewer.querySelector("img").replaceWith(picture);
    viewer.showModal();
  }

  #write(typed) {
    const text = typed.trim(), was = this.#seen;
    if (this.text.value.trim() !== text) this.text.value = text;
    this.#seen = [text];
    this.#send("write", { id: this.row.id, text, was }, text ? "Saved" : "Withdrew your text from");
  }

  #send(what, details, done) {
    this.#pending++;
    inTurn(async () => {
      const refusal = await ask(what, details).then(answer => answer.refused[0]?.reason, error => error.message);
      const row = await ask("rows", { ids: [this.row.id] }).then(answer => answer.rows[0], () => this.row);
      this.#pending--;
      if (refusal) {
        // What was typed is kept. The message shows the other text, which may now be replaced.
        if (what === "write") this.#seen = [row.text, ...row.rivals];
        say("");
        warn(`${row.name} was not saved. ${refusal}`);
      } else {
        say(`${done} ${row.name}.`);
      }
      if (what === "write" || !unsaved.has(row.id)) this.#setRefusal(refusal ?? "");
      if (!refusal && !unsaved.size) warn("");
      this.show(row);
    });
  }

  #setRefusal(reason) {
    this.#refusal = reason;
    if (reason && this.isTyped) unsaved.set(this.row.id, this);
    else unsaved.delete(this.row.id);
  }

  #choices() {
    return [...new Set([...this.row.rivals, ...this.row.choices])];
  }

  #draw() {
    const { row, node } = this, isDone = ["approved", "written"].includes(row.state);
    const isDraft = unsaved.has(row.id), hadFocus = node.contains(document.activeElement);
    node.dataset.state = row.state;
    node.classList.toggle("refused", Boolean(this.#refusal));
    node.setAttribute("aria-description", `${STATES[row.state]}. ${row.text}`);
    this.#part(".state").textContent = STATES[row.state];
    this.#part(".kind").textContent = row.kind ?? "";
    this.#part(".score").hidden = row.confidence === null || row.state === "written";
    const [low, high] = status.scale;
    Object.assign(this.#part("meter"), { low, high, value: row.confidence ?? 0 });
    this.#part(".score span").textContent = row.confidence?.toFixed(2) ?? "";
    this.#part(".warning").textContent =
      (this.#refusal && `Not saved. ${this.#refusal}${isDraft ? " Enter saves your text; Esc drops it." : ""}`)
      || row.problem
      || (row.rivals.length && "The outputs have different texts by a person. Pick one, or write another.")
      || (row.isWithheld && "Below the minimum confidence: not written until you approve it.")
      || "";
    this.#part(".approve").hidden = isDone && !isDraft;
    this.#part(".approve").textContent = isDraft || !row.text ? "Save" : "Approve";
    this.#part(".withdraw").hidden = !isDone;

    const drawn = JSON.stringify([row.text, row.rivals, row.choices, row.keywords]);
    if (drawn !== this.drawn) this.#drawButtons();
    this.drawn = drawn;
    if (hadFocus && !node.contains(document.activeElement)) node.focus({ preventScroll: true });
  }

  #drawButtons() {
    const { row } = this;
    const choices = this.#choices().map((text, place) => {
      const hidden = text === row.text && !row.rivals.length;
      const key = place < 9 ? [element("kbd", {}, `${place + 1}`), " "] : [];
      return element("button", { hidden, onclick: () => this.pick(place) }, ...key, element("bdi", {}, text));
    });
    this.#part(".choices").replaceChildren(...choices.filter(button => !button.hidden));
    for (const old of this.node.querySelectorAll(".keywords button")) old.remove();
    this.keyword.before(...row.keywords.map(word => {
      const onclick = () => this.#send("tag", { id: row.id, remove: [word] }, `Removed ${word} from`);
      return element("button", { ariaLabel: `Remove keyword ${word}`, onclick }, word);
    }));
  }

  #part(selector) {
    return this.node.querySelector(selector);
  }
}
