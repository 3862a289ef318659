// Holds requests and replies to GitHub's description of its API, from `@octokit/openapi`.

import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

/** OpenAPI 3.0 has `nullable`, where JSON Schema has a type for null. */
function withNullTypes(_, schema) {
  if (schema?.nullable !== true) return schema;
  const { nullable: _nullable, ...rest } = schema;
  return { anyOf: [rest, { type: "null" }] };
}

export function describedApi(tools) {
  const document = JSON.parse(readFileSync(`${tools}/api.github.com.json`, "utf8"), withNullTypes);
  const Ajv = createRequire(`${tools}/`)("ajv");
  const ajv = new Ajv({ strict: false, validateFormats: false, validateSchema: false, inlineRefs: false, code: { optimize: false } });
  ajv.addSchema({ components: { schemas: document.components.schemas } }, "github");

  const resolved = (node) => (node.$ref ? node.$ref.split("/").slice(1).reduce((within, key) => within[key], document) : node);
  const schemaOf = (part) => part && resolved(part).content?.["application/json"].schema;
  const validators = new Map();

  function faults(what, schema, value) {
    if (!validators.has(schema)) validators.set(schema, ajv.compile(JSON.parse(JSON.stringify(schema).replaceAll('"#/', '"github#/'))));
    const validate = validators.get(schema);
    return validate(value) ? [] : [`${what}: ${ajv.errorsText(validate.errors).slice(0, 600)}`];
  }

  /** `value`, with the least filling for each field that `schema` requires and it lacks. */
  function filled(given, value) {
    const schema = resolved(given);
    const choices = schema.anyOf ?? schema.oneOf;
    if (choices?.at(-1).type === "null" && value == null) return null;
    if (choices) {
      const fits = (choice) => Object.keys(value ?? {}).every((key) => key in (resolved(choice).properties ?? {}));
      return filled(choices.find(fits) ?? choices[0], value);
    }
    if (schema.allOf) return schema.allOf.reduce((sofar, part) => filled(part, sofar), value);
    if (schema.type === "array") return (value ?? []).map((item) => filled(schema.items, item));
    if (!schema.properties) return value ?? schema.enum?.[0] ?? { string: "", boolean: false, object: {} }[schema.type] ?? 0;
    const keys = new Set([...(schema.required ?? []), ...Object.keys(value ?? {})]);
    const field = (key) => {
      if (!schema.properties[key] && value?.[key] !== undefined) throw new Error(`GitHub has no field ${key} here`);
      return [key, filled(schema.properties[key] ?? {}, value?.[key])];
    };
    return Object.fromEntries([...keys].map(field));
  }

  function operationOf(route) {
    const [method, path] = route.split(" ");
    return document.paths[path][method.toLowerCase()];
  }

  return {
    faultsOfRequest(route, { query, body }) {
      const { parameters = [], requestBody } = operationOf(route);
      const inQuery = Object.entries(query).flatMap(([name, text]) => {
        const schema = parameters.map(resolved).find((one) => one.in === "query" && one.name === name)?.schema;
        return schema ? faults(`${route}?${name}`, schema, schema.type === "integer" ? Number(text) : text) : [`${route} takes no ${name}`];
      });
      const schema = schemaOf(requestBody);
      const unknown = Object.keys(body ?? {}).filter((key) => !schema?.properties[key]);
      return [...inQuery, ...unknown.map((key) => `${route} takes no ${key}`), ...(schema ? faults(route, schema, body) : [])];
    },

    /** Fills in the body of `answer`, and returns what is still wrong with it. */
    complete(route, answer) {
      const response = operationOf(route).responses[answer.status];
      if (!response) return [`${route} never answers ${answer.status}`];
      const schema = schemaOf(response);
      if (!schema) return [];
      answer.body = filled(schema, answer.body);
      return faults(`the reply to ${route}`, schema, answer.body);
    },
  };
}
