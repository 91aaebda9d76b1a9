// The form that a hosted server wants filled in.
import { field, make, menu } from './dom.js';
import { fieldsOf, joined, spelledOut } from './words.js';

/**
 * The values that a field allows, each with its label.
 * @param {FormField} schema
 * @returns {[string, string][]}
 */
function choicesOf({ enum: values, enumNames, oneOf, anyOf }) {
  if (Array.isArray(values)) return values.map((value, index) => [value, enumNames?.[index] ?? value]);
  const titled = oneOf ?? anyOf;
  return Array.isArray(titled) ? titled.map((choice) => [choice?.const, choice?.title ?? choice?.const]) : [];
}

/**
 * A control, and a way to read it. What is left blank has no value.
 * @param {FormField} schema
 * @returns {[HTMLElement, () => unknown]}
 */
function control(schema) {
  if (schema.type === 'boolean') {
    const box = make('input', { type: 'checkbox', checked: schema.default === true });
    return [box, () => box.checked];
  }
  if (schema.type === 'array') {
    const chosen = [schema.default].flat();
    const options = choicesOf(schema.items ?? {}).map(([value, label]) => new Option(label, value, false, chosen.includes(value)));
    const several = make('select', { multiple: true }, ...options);
    return [several, () => (several.value ? [...several.selectedOptions].map(({ value }) => value) : undefined)];
  }
  const [choices, usual] = [choicesOf(schema), String(schema.default ?? '')];
  const isNumber = schema.type === 'number' || schema.type === 'integer';
  const input = choices.length ? menu([['', ''], ...choices], usual) : make('input', { type: isNumber ? 'number' : 'text', step: 'any', value: usual });
  return [input, () => (input.value === '' ? undefined : isNumber ? Number(input.value) : input.value)];
}

/**
 * The fields of a request that is a form. The server checks the values, and asks again if they do not fit.
 * @param {Permission} permission
 * @returns {{element: HTMLElement, values: () => Record<string, unknown>} | undefined}
 */
export function formOf({ kind, detail }) {
  const { form } = Object.fromEntries(fieldsOf(detail, ''));
  if (kind !== 'input' || !form) return undefined;
  const { properties } = /** @type {{properties?: Record<string, FormField>}} */ (form);
  const element = make('div', 'fields');
  const readers = Object.entries(properties ?? {}).map(([name, schema]) => {
    const [input, read] = control(schema ?? {});
    const label = joined(schema?.title ?? name, schema?.description);
    element.append(field(spelledOut(label), input));
    return { name, read };
  });
  return { element, values: () => Object.fromEntries(readers.map(({ name, read }) => [name, read()])) };
}
