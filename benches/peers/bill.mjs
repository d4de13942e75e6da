// What a job's model calls cost, with tokens weighed as providers price them.

const WEIGHTS = { input: 1, cached: 0.1, output: 5 };

export class Bill {
  calls = 0;
  #tokens = { input: 0, cached: 0, output: 0 };
  /** Every request so far as a tree, in which a branch is the tools or one message. */
  #cache = new Map();

  /** `encode` gives a text's tokens. */
  constructor(encode) {
    this.encode = encode;
  }

  /** Charges a request, of which the longest start that an earlier one had is cached. Gives its tokens. */
  request({ tools, messages }) {
    let [branches, size, cached] = [this.#cache, 0, 0];
    for (const part of [tools ?? [], ...messages].map((part) => JSON.stringify(part))) {
      if (branches.has(part)) cached += branches.get(part).tokens.length;
      else {
        const tokens = this.encode(part);
        cached += Math.max(0, ...[...branches.values()].map((other) => sharedStart(tokens, other.tokens)));
        branches.set(part, { tokens, next: new Map() });
      }
      size += branches.get(part).tokens.length;
      branches = branches.get(part).next;
    }
    this.calls++;
    this.#tokens.input += size - cached;
    this.#tokens.cached += cached;
    return size;
  }

  /** Charges text, or a list of `[tool, arguments]`. */
  reply(reply) {
    this.#tokens.output += this.encode(typeof reply === "string" ? reply : JSON.stringify(reply)).length;
  }

  /** As if a long time had passed. */
  expireCache() {
    this.#cache = new Map();
  }

  /** The weighed sum, less the `input` and `output` tokens that no runtime can save. */
  overhead(needed) {
    const weigh = ([kind, weight]) => (this.#tokens[kind] - (needed[kind] ?? 0)) * weight;
    return Math.round(Object.entries(WEIGHTS).reduce((sum, entry) => sum + weigh(entry), 0));
  }
}

function sharedStart(one, other) {
  let length = 0;
  while (length < one.length && one[length] === other[length]) length++;
  return length;
}
