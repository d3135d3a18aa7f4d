// The form for a label set: the row, its labels to tick, other likely sets, and a search.
import { byId, element, photoAddress, refill } from "./dom.js";

const SET_KEYS = "qwer";
const LABEL_KEYS = 9;
const MOST_MATCHES = 7;
const MOST_CELLS = 300;

export function labelForm(card, changed) {
  const known = new Set(card.labels);
  const search = byId("search");
  let item, offered, chosen, matches = [], highlighted = 0;

  function choose(names) {
    chosen = new Set(names);
    offered = [...new Set([...offered, ...names])];
    drawChoices();
    changed();
  }

  const toggle = (name) =>
    choose(chosen.has(name) ? [...chosen].filter((other) => other !== name) : [...chosen, name]);

  function drawChoices() {
    const chips = offered.map((name, place) =>
      element(
        "button",
        { "aria-pressed": chosen.has(name), hue: place, onclick: () => toggle(name) },
        element("bdi", {}, name),
        place < LABEL_KEYS ? element("kbd", {}, place + 1) : "",
      ),
    );
    refill(byId("labels"), chips);
    const sets = item.alternatives.map((names, place) => {
      const same = names.length === chosen.size && names.every((name) => chosen.has(name));
      return element(
        "button",
        { "aria-pressed": same, onclick: () => choose(names) },
        element("bdi", {}, names.join(" + ") || "No label applies"),
        element("kbd", {}, SET_KEYS[place].toUpperCase()),
      );
    });
    refill(byId("alternatives"), sets);
    byId("others").hidden = !sets.length;
    byId("confirm").firstChild.textContent = chosen.size ? "Confirm " : "Confirm: no label ";
  }

  function marked(text) {
    // A word that speaks for several labels takes the colour of the one where it ranks highest.
    const ranked = Object.entries(item.explanation)
      .flatMap(([label, words]) => words.map((word, rank) => ({ word, label, rank })))
      .sort((a, b) => a.rank - b.rank);
    const hues = new Map(ranked.reverse().map(({ word, label }) => [word.toLowerCase(), label]));
    if (!hues.size) return [text];
    const spelled = [...hues.keys()].sort((a, b) => b.length - a.length).map(asPattern);
    const pattern = new RegExp(`(${spelled.join("|")})`, "iu");
    return text.split(pattern).map((part, at) => {
      const label = hues.get(part.toLowerCase());
      return at % 2 ? element("mark", { hue: offered.indexOf(label), title: label }, part) : part;
    });
  }

  function drawRow() {
    const photos = item.photos.map((name) => element("img", { src: photoAddress(item, name), alt: name }));
    const cells = Object.entries(item.row);
    const texts = cells.filter(([name]) => card.texts.includes(name)).flatMap(([name, text]) => [
      card.texts.length > 1 ? element("div", { class: "guide" }, name) : "",
      element("p", { class: "text", dir: "auto", tabindex: 0 }, ...marked(text || "(blank)")),
    ]);
    const others = cells.filter(([name]) => !card.texts.includes(name)).slice(0, MOST_CELLS);
    const listed = others.flatMap(([name, value]) => [
      element("dt", {}, ...marked(name)),
      element("dd", { dir: "auto" }, String(value ?? "")),
    ]);
    byId("content").replaceChildren(...photos, ...texts, element("dl", { class: "cells" }, ...listed));
  }

  function find() {
    const typed = search.value.trim().replace(/\s+/g, " ");
    const place = (name) => name.toLowerCase().indexOf(typed.toLowerCase());
    const found = typed ? [...known].filter((name) => place(name) >= 0) : [];
    found.sort((a, b) => place(a) - place(b) || a.length - b.length);
    matches = found.slice(0, MOST_MATCHES);
    if (typed && found[0]?.toLowerCase() !== typed.toLowerCase()) matches.push(typed);
    highlight(0);
  }

  function highlight(place) {
    highlighted = (place + matches.length) % matches.length;
    const options = matches.map((name, at) =>
      element(
        "li",
        { id: `match-${at}`, role: "option", "aria-selected": at === highlighted, onclick: () => add(name) },
        known.has(name) ? name : `Add “${name}” as a new label`,
      ),
    );
    byId("matches").replaceChildren(...options);
    byId("matches").hidden = !matches.length;
    search.setAttribute("aria-expanded", matches.length > 0);
    search.setAttribute("aria-activedescendant", `match-${highlighted}`);
  }

  function closeSearch() {
    search.value = "";
    search.blur();
    find();
  }

  function add(name) {
    known.add(name);
    choose([...chosen, name]);
    closeSearch();
  }

  search.addEventListener("input", find);
  search.addEventListener("keydown", (event) => {
    const work = {
      ArrowDown: () => highlight(highlighted + 1),
      ArrowUp: () => highlight(highlighted - 1),
      Enter: () => (matches.length ? add(matches[highlighted]) : closeSearch()),
      Escape: closeSearch,
    }[event.key];
    if (work && !event.isComposing) {
      event.preventDefault();
      work();
    }
  });

  return {
    show(next, verdict) {
      item = next;
      const all = known.size <= LABEL_KEYS ? known : [];
      offered = [...new Set([...item.labels, ...item.alternatives.flat(), ...all])];
      choose(verdict?.labels ?? item.labels);
      drawRow();
      closeSearch();
    },
    verdict: () => ({ labels: [...chosen] }),
    press(key) {
      const [label, set] = [offered[Number(key) - 1], item.alternatives[SET_KEYS.indexOf(key)]];
      if (key === "/") search.focus();
      else if (key === "0") choose([]);
      else if (label !== undefined) toggle(label);
      else if (set) choose(set);
      else return false;
      return true;
    },
  };
}

// A word matches only whole, unless its script has no spaces between words.
function asPattern(word) {
  const literal = word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
  const unspaced = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]/u.test(word);
  return unspaced ? literal : `(?<![\\p{L}\\p{N}])${literal}(?![\\p{L}\\p{N}])`;
}
