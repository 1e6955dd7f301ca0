// Requests to the server. A failure throws an error whose message can be shown as it is.

export class ApiError extends Error {
  /** `status` is 0 when the server did not answer. */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

async function send(method, path, body) {
  const options = { method, body, cache: "no-store" };
  if (body && !(body instanceof FormData)) {
    Object.assign(options, { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } });
  }
  const response = await fetch(`/api/${path}`, options).catch(() => {
    throw new ApiError("budwood cannot be reached.", 0);
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  const message = typeof detail === "string" ? detail : `The request failed (${response.status}).`;
  throw new ApiError(message, response.status);
}

const json = (method) => async (path, body) => {
  const response = await send(method, path, body);
  return response.status === 204 ? null : response.json();
};

export const api = {
  get: (path, query) => json("GET")(query ? `${path}?${new URLSearchParams(query)}` : path),
  post: json("POST"),
  put: json("PUT"),
  patch: json("PATCH"),
  delete: json("DELETE"),

  /** A picture's bytes, or null while there is none. */
  async picture(path) {
    const response = await send("GET", path);
    return response.status === 204 ? null : response.blob();
  },

  /** Post a form. A list gives one part for each item, and an empty value gives none. */
  upload(path, fields) {
    const form = new FormData();
    for (const [name, values] of Object.entries(fields)) {
      for (const value of [values].flat()) if (value) form.append(name, value);
    }
    return api.post(path, form);
  },
};
