// A recipe as a drawing: its steps in rows, from the first down, with loops going back up the side.
import { joined, tone } from './words.js';

const NODE = { width: 156, height: 48 };
const GAP = { x: 24, y: 44 };
/** The width of the lane beside the steps for each edge that goes round them. */
const LANE = 22;
const MARGIN = 8;
const LABEL_CHARS = 19;

/** @typedef {{from: string, to: string, when?: string, on?: string}} Edge */

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {...(Node | string)} children
 * @returns {SVGElement}
 */
function shape(tag, attributes, ...children) {
  const element = /** @type {SVGElement} */ (document.createElementNS('http://www.w3.org/2000/svg', tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/**
 * @param {string} text
 * @returns {string}
 */
function short(text) {
  return text.length > LABEL_CHARS ? `${text.slice(0, LABEL_CHARS - 1)}…` : text;
}

/**
 * Each step's row: one below the lowest that leads to it, not counting the edges that close a loop.
 * @param {string[]} ids
 * @param {Edge[]} edges
 * @returns {Map<string, number>}
 */
function rowsOf(ids, edges) {
  /** @type {string[]} */
  const order = [];
  const seen = new Set();
  const visit = (/** @type {string} */ id) => {
    if (seen.has(id)) return;
    seen.add(id);
    edges.filter(({ from }) => from === id).forEach(({ to }) => visit(to));
    order.unshift(id);
  };
  ids.forEach(visit);
  const rows = new Map(ids.map((id) => [id, 0]));
  for (const [index, id] of order.entries()) {
    const forward = edges.filter(({ from, to }) => from === id && order.indexOf(to) > index);
    forward.forEach(({ to }) => rows.set(to, Math.max(rows.get(to) ?? 0, (rows.get(id) ?? 0) + 1)));
  }
  return rows;
}

/**
 * @param {RecipeStep} step
 * @returns {string}
 */
function doer({ agentId, specialist, workflow, check }) {
  return specialist ?? agentId ?? workflow ?? (check ? 'check' : 'gate');
}

/**
 * @param {Recipe} recipe
 * @returns {{element: SVGElement, mark: (step: string, word: string) => void}}
 */
export function graphView({ steps = [], edges: written }) {
  const ids = steps.map(({ id }) => id);
  /** @type {Edge[]} */
  const edges = written?.length ? written : ids.slice(1).map((to, index) => ({ from: ids[index], to }));
  const rows = rowsOf(ids, edges);
  const rowOf = (/** @type {string} */ id) => rows.get(id) ?? 0;
  const peersOf = (/** @type {string} */ id) => ids.filter((other) => rowOf(other) === rowOf(id));
  const widest = Math.max(1, ...ids.map((id) => peersOf(id).length));
  const placeOf = (/** @type {string} */ id) => ({
    x: MARGIN + (peersOf(id).indexOf(id) + (widest - peersOf(id).length) / 2) * (NODE.width + GAP.x),
    y: GAP.y / 2 + rowOf(id) * (NODE.height + GAP.y),
  });

  let side = MARGIN + widest * (NODE.width + GAP.x) - GAP.x;
  const arrows = edges.map(({ from, to, when, on }) => {
    const [start, end, label] = [placeOf(from), placeOf(to), joined(on, when)];
    const [x1, y1, x2, y2] = [start.x + NODE.width / 2, start.y + NODE.height, end.x + NODE.width / 2, end.y];
    const text = (/** @type {Record<string, string | number>} */ at) => shape('text', { class: 'when', 'text-anchor': 'middle', ...at }, short(label));
    const title = shape('title', {}, joined(`${from} → ${to}`, label));
    if (rowOf(to) === rowOf(from) + 1) {
      const [bend, along] = [(y1 + y2) / 2, x1 === x2 ? x1 : (x1 + 3 * x2) / 4];
      return shape('g', {}, title, shape('path', { d: `M${x1} ${y1}C${x1} ${bend} ${x2} ${bend} ${x2} ${y2}` }), text({ x: along, y: bend + 2 }));
    }
    // It would cross other steps, so it runs through the gaps between the rows and along a lane of its own.
    side += LANE;
    const [out, back, off] = [y1 + 10, y2 - 14, NODE.width / 3];
    const line = shape('path', { class: rowOf(to) > rowOf(from) ? '' : 'loop', d: `M${x1 + off} ${y1}V${out}H${side}V${back}H${x2 + off}V${y2}` });
    return shape('g', {}, title, line, text({ transform: `translate(${side + 5} ${(out + back) / 2}) rotate(90)` }));
  });

  const nodes = new Map(steps.map((step) => {
    const { x, y } = placeOf(step.id);
    const about = shape('text', { x: 12, y: 37, class: 'about' }, short(doer(step)));
    const parts = [shape('title', {}, step.id), shape('rect', { ...NODE, rx: 8 }), shape('text', { x: 12, y: 20, class: 'name' }, short(step.id)), about];
    return [step.id, { step, about, group: shape('g', { class: 'node', transform: `translate(${x} ${y})` }, ...parts) }];
  }));

  const tip = { id: 'tip', viewBox: '0 0 8 8', refX: 8, refY: 4, markerWidth: 6, markerHeight: 6, orient: 'auto' };
  const [width, height] = [side + LANE, (Math.max(0, ...rows.values()) + 1) * (NODE.height + GAP.y)];
  const description = `The steps: ${edges.map(({ from, to }) => `${from} to ${to}`).join(', ') || ids.join(', ')}`;
  const element = shape('svg', { class: 'graph', width, height, role: 'img', 'aria-label': description });
  element.append(shape('marker', tip, shape('polygon', { points: '0,0 8,4 0,8' })), ...arrows, ...[...nodes.values()].map(({ group }) => group));
  return {
    element,
    mark(id, word) {
      const node = nodes.get(id);
      if (!node) return;
      node.group.dataset.tone = tone(word);
      node.about.textContent = short(joined(word, doer(node.step)));
    },
  };
}
