const login = document.getElementById("login");
login.querySelector("form").onsubmit = ({ target }) => {
  sessionStorage.token = target.token.value.trim();
  target.reset();
};

export class Refusal extends Error {}

export async function ask(path, body) {
  const headers = { "Content-Type": "application/json" };
  const { token } = sessionStorage;
  if (token) headers.Authorization = `Bearer ${token}`;
  const sent = body && { method: "POST", body: JSON.stringify(body) };
  const reply = await fetch(`api/${path}`, {
    headers,
    signal: AbortSignal.timeout(60000),
    ...sent,
  });
  if (reply.status === 401 && !login.open && token === sessionStorage.token) login.showModal();
  if (!reply.ok) throw new Refusal((await reply.json()).error);
  return reply;
}
