"use strict";
// Users' text only ever reaches the page through `textContent` and `Option`. Only what is in sight is drawn.

const byId = id => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const suspects = data.suspects;
const STORE = `spanbox review ${data.key}`;
const ROW_HEIGHT = 46;
const WORDS = {accept: "accepted", reject: "rejected"};
const nav = document.querySelector("nav"), main = document.querySelector("main");

let steps = [];  // [suspect, decision] in the order made; all else follows from them
let decisions = new Map();
let shown = [];  // the suspects that pass the filters
let position = 0;  // in `shown`
let outlines = true;

function restore() {
  try {
    steps = JSON.parse(localStorage.getItem(STORE)) ?? [];
  } catch {
    byId("warning").hidden = false;
  }
  decisions = new Map(steps);
}

function store() {
  decisions = new Map(steps);
  try {
    localStorage.setItem(STORE, JSON.stringify(steps));
  } catch {
    byId("warning").hidden = false;
  }
}

function decide(decision) {
  if (!shown.length) return;
  steps.push([shown[position], decision]);
  store();
  go(position + 1);
}

function undo() {
  if (!steps.length) return;
  const [index] = steps.pop();
  store();
  if (!shown.includes(index)) {  // it must be seen, whatever the filters have become
    for (const id of ["kind", "class", "state"]) byId(id).value = "";
    filter();
  }
  go(shown.indexOf(index));
}

function save() {
  const decided = [...decisions].sort(([a], [b]) => a - b).map(([index, decision]) => {
    const {kind, name, item, label, suggested} = suspects[index];
    return {decision, kind, name, item, label, class: className(suggested), corners: suggested.corners};
  });
  const text = JSON.stringify({...data.file, decisions: decided}).replaceAll('{"decision"', '\n{"decision"');
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text, "\n"], {type: "application/json"}));
  link.download = "decisions.json";
  link.click();
}

const className = region => data.classes[region.class];
const classesOf = suspect => new Set([suspect.suggested.class, (suspect.now ?? suspect.suggested).class]);
const isRemoval = suspect => ["on nothing", "repeated"].includes(suspect.kind);

function filter() {
  const [kind, label, state] = ["kind", "class", "state"].map(id => byId(id).value);
  shown = [...suspects.keys()].filter(index =>
    (!kind || suspects[index].kind === kind) &&
    (!label || classesOf(suspects[index]).has(Number(label))) &&
    (!state || (decisions.get(index) ?? "open") === state));
  go(shown.findIndex(index => !decisions.has(index)));
}

function go(wanted) {
  position = Math.max(Math.min(wanted, shown.length - 1), 0);
  byId("list").style.height = `${shown.length * ROW_HEIGHT}px`;
  const top = position * ROW_HEIGHT;
  nav.scrollTop = Math.min(Math.max(nav.scrollTop, top + 3 * ROW_HEIGHT - nav.clientHeight), top);
  drawList();
  drawSuspect();
  const accepted = [...decisions.values()].filter(decision => decision === "accept").length;
  const open = suspects.length - decisions.size;
  byId("tally").textContent = `${accepted} accepted, ${decisions.size - accepted} rejected, ${open} undecided`;
  byId("undo").disabled = !steps.length;
}

function drawList() {
  const first = Math.floor(nav.scrollTop / ROW_HEIGHT);
  const rows = shown.slice(first, first + Math.ceil(nav.clientHeight / ROW_HEIGHT) + 1).map((index, offset) => {
    const suspect = suspects[index], decision = decisions.get(index), row = document.createElement("li");
    const [title, name] = ["span", "small"].map(tag => row.appendChild(document.createElement(tag)));
    title.textContent = `${suspect.chance.toFixed(2)} ${suspect.kind}: ${className(suspect.now ?? suspect.suggested)}`;
    name.textContent = decision ? `${WORDS[decision]} · ${suspect.name}` : suspect.name;
    row.className = decision ?? "";
    row.style.top = `${(first + offset) * ROW_HEIGHT}px`;
    if (first + offset === position) row.setAttribute("aria-current", "true");
    row.onclick = () => go(first + offset);
    return row;
  });
  byId("list").replaceChildren(...rows);
}

function question({kind, now, suggested}) {
  if (kind === "missing") return `Missing: add this ${className(suggested)}?`;
  if (kind === "wrong class") return `Wrong class: rename this ${className(now)} to ${className(suggested)}?`;
  if (kind === "badly placed") return `Badly placed: move this ${className(now)}?`;
  return `${kind === "repeated" ? "Repeated" : "On nothing"}: remove this ${className(now)}?`;
}

function caption(region) {
  const numbers = region.corners.map(value => Number(value.toPrecision(data.spans ? 6 : 4)));
  return `${className(region)}, ${data.spans ? `${numbers.join(" to ")} s` : numbers.join(" ")}`;
}

function drawSuspect() {
  main.hidden = !shown.length;
  byId("empty").hidden = shown.length > 0;
  if (!shown.length) return;
  const suspect = suspects[shown[position]], decision = decisions.get(shown[position]);
  const {now, suggested} = suspect, removal = isRemoval(suspect);
  byId("question").textContent = question(suspect);
  byId("place").textContent = [
    `${position + 1} of ${shown.length}`, suspect.name, `chance ${suspect.chance.toFixed(2)}`,
    WORDS[decision] ?? "undecided",
  ].join(" · ");
  byId("now-text").textContent = `Now: ${now ? caption(now) : "no label"}`;
  byId("suggested-text").textContent = `Suggested: ${removal ? "no label" : caption(suggested)}`;
  const others = suspect.others.map(other => [other, other.ignored ? "other ignored" : "other"]);
  const twin = suspect.kind === "repeated" && others.find(([other]) => other.class === now.class);  // the nearest
  if (twin) twin[1] += " twin";
  const draw = data.spans ? drawTimeline : drawPicture;
  draw(byId("now"), suspect, now ? [...others, [now, "now"]] : others);
  const before = removal || suspect.kind === "badly placed" ? [[now, "gone"]] : [];
  draw(byId("suggested"), suspect, [...others, ...before, ...(removal ? [] : [[suggested, "suggested"]])]);
}

function add(parent, tag, attributes, text = "") {
  const element = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

function addMark(parent, region, role, box, textAt) {
  const group = add(parent, "g", {class: role});
  add(group, "rect", {...box, class: "halo"});
  add(group, "rect", box);
  if (role !== "gone") add(group, "text", textAt, className(region));
}

function drawPicture(svg, {view: [left, top, right, bottom], picture}, marks) {
  svg.replaceChildren();
  const zoom = Math.min(svg.clientWidth / (right - left), svg.clientHeight / (bottom - top));
  const placed = ([x1, y1, x2, y2]) =>
    ({x: (x1 - left) * zoom, y: (y1 - top) * zoom, width: (x2 - x1) * zoom, height: (y2 - y1) * zoom});
  const {width, height} = placed([left, top, right, bottom]);
  const frame = add(svg, "svg", {x: (svg.clientWidth - width) / 2, y: (svg.clientHeight - height) / 2, width, height});
  add(frame, "rect", {width, height, class: "blank"});
  if (picture >= 0) {
    const [href, corners] = data.pictures[picture];
    add(frame, "image", {href, preserveAspectRatio: "none", ...placed(corners)});
  }
  for (const [region, role] of outlines ? marks : []) {
    const box = placed(region.corners);
    // The suspect's name stands above its box, and the others' at the foot of theirs, so that twins show both.
    const y = role.startsWith("other") ? Math.min(box.y + box.height, height) - 4 : Math.max(box.y - 6, 16);
    addMark(frame, region, role, box, {x: Math.max(box.x, 0) + 3, y});
  }
}

function drawTimeline(svg, {view: [start, end]}, marks) {
  svg.replaceChildren();
  const x = time => (time - start) / (end - start) * svg.clientWidth;
  const rough = (end - start) / 8, power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].map(factor => factor * power).find(length => length >= rough);
  for (let tick = Math.ceil(start / step); tick * step <= end && tick < start / step + 12; tick++) {
    add(svg, "rect", {x: x(tick * step), width: 1, height: "100%", class: "blank"});
    add(svg, "text", {x: x(tick * step) + 4, y: svg.clientHeight - 6}, `${Number((tick * step).toPrecision(9))} s`);
  }
  for (const [region, role] of marks) {
    const [from, to] = region.corners.map(x), y = role.startsWith("other") ? 70 : 16;
    addMark(svg, region, role, {x: from, y, width: to - from, height: 36}, {x: Math.max(from, 0) + 6, y: y + 23});
  }
}

function fillFilters() {
  for (const kind of data.kinds) {
    const count = suspects.filter(suspect => suspect.kind === kind).length;
    if (count) byId("kind").add(new Option(`${kind} (${count})`, kind));
  }
  const counts = new Map();
  for (const label of suspects.flatMap(suspect => [...classesOf(suspect)])) {
    counts.set(label, (counts.get(label) ?? 0) + 1);
  }
  const named = [...counts].sort(([a], [b]) => data.classes[a].localeCompare(data.classes[b], undefined, {numeric: true}));
  for (const [label, count] of named) byId("class").add(new Option(`${data.classes[label]} (${count})`, label));
}

const actions = {
  accept: () => decide("accept"),
  reject: () => decide("reject"),
  undo,
  save,
  previous: () => go(position - 1),
  next: () => go(position + 1),
  boxes: () => { outlines = !outlines; drawSuspect(); },
};
const KEYS = {
  a: "accept", r: "reject", u: "undo", s: "save", h: "boxes",
  arrowleft: "previous", arrowup: "previous", arrowright: "next", arrowdown: "next",
};

for (const [id, action] of Object.entries(actions)) byId(id).onclick = action;
for (const id of ["kind", "class", "state"]) {
  byId(id).onchange = () => { byId(id).blur(); filter(); };  // without the focus, the keys decide again
}
document.onkeydown = event => {
  const action = KEYS[event.key.toLowerCase()];
  if (!action || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select")) return;
  event.preventDefault();
  if (!event.repeat || ["previous", "next"].includes(action)) actions[action]();  // a held key decides nothing unseen
};
nav.onscroll = drawList;
window.onresize = () => go(position);
window.onstorage = event => { if (event.key === STORE) { restore(); go(position); } };  // the same page in another tab

byId("panels").classList.toggle("spans", data.spans);
byId("boxes").hidden = data.spans;
fillFilters();
restore();
filter();
