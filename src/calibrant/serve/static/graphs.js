// The form for a scene graph: the boxes of one triplet at a time, and right or wrong for each.
import { byId, element, photoAddress, refill, shape } from "./dom.js";

export function graphForm(card, changed) {
  let item, right, current, used, boxes;

  function moveTo(place) {
    current = Math.min(Math.max(place, 0), right.length - 1);
    drawBoxes();
    refill(byId("triplets"), item.relations.map(triplet));
    changed();
  }

  const reveal = () => byId("triplets").children[current].scrollIntoView({ block: "nearest" });

  function mark(place, isRight) {
    right[place] = isRight;
    const open = [right.indexOf(null, place), right.indexOf(null), place].find((at) => at >= 0);
    moveTo(open);
    reveal();
  }

  function triplet({ subject, predicate, object }, place) {
    const named = (at) => element("b", { hue: used.indexOf(at) }, item.objects[at].name);
    const button = (name, sign, value) =>
      element(
        "button",
        { class: name, "aria-label": name, "aria-pressed": right[place] === value, onclick: () => mark(place, value) },
        sign,
      );
    return element(
      "li",
      { "aria-current": place === current },
      element("p", { onclick: () => moveTo(place) }, named(subject), ` ${predicate} `, named(object)),
      button("right", "✓", true),
      button("wrong", "✕", false),
    );
  }

  function drawBoxes() {
    const { subject, object } = item.relations[current];
    const size = Math.max(item.width, item.height) / (innerWidth < 640 ? 22 : 32);
    const others = used.filter((at) => at !== subject && at !== object);
    const drawn = [...others, object, subject].map((at) => {
      const { name, box: [x, y, right, bottom] } = item.objects[at];
      const frame = { x, y, width: Math.max(right - x, 1), height: Math.max(bottom - y, 1) };
      // The two names go to opposite edges, since their boxes often share a corner.
      const [width, height] = [size * (0.64 * name.length + 0.9), 1.5 * size];
      const tag = {
        x: Math.max(Math.min(x, item.width - width), 0),
        y: Math.max(Math.min(at === subject ? y - height : bottom, item.height - height), 0),
      };
      return shape(
        "g",
        { class: others.includes(at) ? "other" : "asked", hue: used.indexOf(at) },
        shape("rect", { class: "halo", ...frame }),
        shape("rect", { class: "box", ...frame }),
        shape("rect", { class: "tag", ...tag, width, height, rx: size / 5 }),
        shape("text", { x: tag.x + width / 2, y: tag.y + 1.1 * size, "font-size": size }, name),
      );
    });
    boxes.replaceChildren(...drawn);
  }

  return {
    show(next, verdict) {
      item = next;
      right = verdict?.right ?? item.relations.map(() => null);
      used = [...new Set(item.relations.flatMap(({ subject, object }) => [subject, object]))];
      const { width, height } = item;
      const photos = item.photos.map((name) =>
        shape("image", { href: photoAddress(item, name), width, height, preserveAspectRatio: "none" }),
      );
      const view = { class: "scene", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "The boxes" };
      boxes = shape("g");
      const ground = shape("rect", { class: "ground", width, height });
      byId("content").replaceChildren(shape("svg", view, ground, ...photos, boxes));
      moveTo(0);
    },
    verdict: () => (right.includes(null) ? null : { right: [...right] }),
    press(key) {
      const work = {
        y: () => mark(current, true),
        n: () => mark(current, false),
        arrowdown: () => moveTo(current + 1),
        arrowup: () => moveTo(current - 1),
      }[key];
      if (!work) return false;
      work();
      reveal();
      return true;
    },
  };
}
