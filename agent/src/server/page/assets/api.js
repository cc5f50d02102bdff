// Requests to the server that served the page.

/** @typedef {Record<string, string>} Parameters */

/** @param {string} route @param {Parameters} parameters */
export function address(route, parameters) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  // Not the page's whole address, since fetch refuses one that holds a password.
  return new URL(`page/api/${route}?${query}`, location.origin + location.pathname).href;
}

export class NoAnswer extends Error {
  message = "hotspur does not answer. Is it still running, and the port still forwarded?";
}

/** @param {string} url @param {AbortSignal} [signal] */
export async function fetchJson(url, signal) {
  const response = await fetch(url, { signal }).catch((error) => {
    throw signal?.aborted ? error : new NoAnswer();
  });
  if (response.ok) return response.json();
  const isOurs = response.headers.get("content-type")?.startsWith("text/plain");
  throw new Error(`The request was refused (${response.status})${isOurs ? `: ${await response.text()}` : "."}`);
}

/**
 * Remembers a route's last answer, and gives up a request that a newer one replaces.
 * @template Answer
 */
export class Route {
  #name;
  /** @type {{url: string, answer: Promise<Answer>, aborter: AbortController} | null} */
  #last = null;

  /** @param {string} name */
  constructor(name) {
    this.#name = name;
  }

  /** @param {Parameters} parameters @returns {Promise<Answer>} */
  get(parameters) {
    const url = address(this.#name, parameters);
    if (this.#last?.url !== url) {
      this.forget();
      const aborter = new AbortController();
      this.#last = { url, aborter, answer: fetchJson(url, aborter.signal) };
    }
    return this.#last.answer;
  }

  forget() {
    this.#last?.aborter.abort();
    this.#last = null;
  }
}
