// A list of any length, of which only the cards near the screen exist. Padding stands for the rest.

import { Card, unsaved } from "./card.js";
import { ask, warn } from "./server.js";

const MARGIN = 12;  // cards kept beyond each edge of the screen
const SCREENFUL = 8;
const TALLEST = 8_000_000;  // pixels; browsers cannot lay out much more

export class List {
  ids = [];
  #first = 0;  // the place of the first card among the ids
  #above = 0;  // the padding's height
  #unit = 200;  // the height that stands for one card
  #work = Promise.resolve();
  #isFollowing = false;

  constructor(node) {
    this.node = node;
    for (const event of ["scroll", "resize"]) addEventListener(event, () => this.#follow());
  }

  get cards() {
    return [...this.node.children].map(node => node.card);
  }

  showAll(ids) {
    return this.#inOrder(async () => {
      const rows = await this.#rows(ids.slice(0, SCREENFUL + MARGIN));
      this.cards.forEach(card => this.#remove(card));
      this.ids = ids;
      this.#unit = Math.min(200, TALLEST / ids.length);
      this.#place(0, rows, 0);
      scrollTo(0, 0);
    });
  }

  /** Brings the card at that place into view, and gives the focus to it or to its text. */
  focus(place, inText = false) {
    const now = () => {
      const card = this.cards[place - this.#first];
      if (!card) return false;
      (inText ? card.text : card.node).focus({ preventScroll: true });
      if (inText) card.text.setSelectionRange(card.text.value.length, card.text.value.length);
      card.node.scrollIntoView({ block: "nearest" });
      return true;
    };
    if (place < 0 || place >= this.ids.length || now()) return;
    return this.#inOrder(async () => now() || (await this.#moveTo(place, place + SCREENFUL), now()));
  }

  /** Shows what the server now has for the cards that exist. */
  reload() {
    return this.#inOrder(async () => {
      const cards = this.cards, rows = await this.#rows(cards.map(card => card.row.id));
      rows.forEach((row, at) => cards[at].show(row));
    });
  }

  #follow() {
    if (this.#isFollowing) return;
    this.#isFollowing = true;
    this.#inOrder(async () => {
      await new Promise(requestAnimationFrame);
      this.#isFollowing = false;
      const boxes = [...this.node.children].map(node => node.getBoundingClientRect());
      if (!boxes.length) return;
      const top = boxes.findIndex(box => box.bottom > 0), bottom = boxes.findLastIndex(box => box.top < innerHeight);
      if (top < 0 || bottom < 0) return this.#jump();
      const lacksAbove = top < MARGIN / 2 && this.#first > 0;
      const lacksBelow = boxes.length - bottom < MARGIN / 2 && this.#first + boxes.length < this.ids.length;
      if (lacksAbove || lacksBelow) await this.#moveTo(this.#first + top, this.#first + bottom);
    });
  }

  /** The scroll bar was dragged to where there is only padding. */
  async #jump() {
    const share = scrollY / (document.documentElement.scrollHeight - innerHeight), from = scrollY;
    const place = Math.round(share * (this.ids.length - 1));
    await this.#moveTo(place, place + SCREENFUL);
    if (scrollY !== from && share < 1) return;  // it is still being dragged
    if (place === 0) scrollTo(0, 0);
    else this.cards[place - this.#first].node.scrollIntoView();
  }

  async #moveTo(top, bottom) {
    const first = Math.max(0, top - MARGIN), ids = this.ids.slice(first, bottom + MARGIN);
    const present = new Set(this.cards.map(card => card.row.id)), wanted = new Set(ids);
    const rows = await this.#rows(ids.filter(id => !present.has(id)));
    const anchor = this.cards.find(card => wanted.has(card.row.id))?.node;
    const offset = () => anchor.getBoundingClientRect().top, before = anchor && offset();
    this.cards.filter(card => !wanted.has(card.row.id)).forEach(card => this.#remove(card));
    this.#place(first, rows, Math.max(0, this.#first - first));
    if (!anchor) return;
    // Scrolling by hand would break a flick's momentum, so the padding takes up the difference
    // until it is too far from what the scroll bar should say.
    const due = this.#above, steady = due + before - offset();
    if (Math.abs(steady - due) < Math.max(due / 50, Math.min(due / 2, 5000))) this.#pad(steady);
    else scrollBy(0, offset() - before);
  }

  /** The first `leading` rows go before the cards that exist, and the others after. */
  #place(first, rows, leading) {
    const nodes = rows.map(row => (unsaved.get(row.id) ?? new Card(row)).node);
    this.node.prepend(...nodes.slice(0, leading));
    this.node.append(...nodes.slice(leading));
    this.#first = first;
    this.cards.forEach((card, at) => {
      card.place = first + at;
      const picture = card.node.querySelector("img");
      if (!picture.src) picture.src = `small/${card.row.id}`;
      Object.assign(card.node, { ariaPosInSet: card.place + 1, ariaSetSize: this.ids.length });
    });
    this.#pad(first * this.#unit);
  }

  #pad(above) {
    const below = (this.ids.length - this.#first - this.node.children.length) * this.#unit;
    this.node.style.padding = `${this.#above = above}px 0 ${below}px`;
  }

  #remove(card) {
    // Leaving a field saves it.
    if (card.node.contains(document.activeElement)) this.node.focus({ preventScroll: true });
    card.node.querySelector("img").removeAttribute("src");  // ends its download
    card.node.remove();
  }

  async #rows(ids) {
    return ids.length ? (await ask("rows", { ids })).rows : [];
  }

  #inOrder(work) {
    return this.#work = this.#work.then(work).catch(error => warn(error.message));
  }
}
