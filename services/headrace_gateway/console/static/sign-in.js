import { api } from "./lib/api.js";
import { useAction, useTitle } from "./lib/hooks.js";
import { html, useEffect, useRef, useState } from "./lib/preact.js";
import { signIn, signOutCause } from "./lib/session.js";
import { Checkbox, Field } from "./parts/fields.js";
import { Problem } from "./parts/states.js";

const WRONG = "That is not this gateway's API key.";

export function SignIn() {
  const [typed, setTyped] = useState("");
  const [remember, setRemember] = useState(false);
  const action = useAction();
  const input = useRef();
  useTitle("Sign in");
  useEffect(() => input.current.focus(), []);

  async function submit(event) {
    event.preventDefault();
    const key = typed.trim();
    await action.run(async () => {
      await api.get("/user", { key }).catch((error) => {
        throw error.status === 401 ? new Error(WRONG) : error;
      });
      signIn(key, remember);
    });
  }

  return html`
    <main class="sign-in">
      <form class="card padded stack" onSubmit=${submit}>
        <h1 class="brand"><img src="console/icon.svg" alt="" />Sign in to Headrace</h1>
        <${Field} label="API key">
          <input
            ref=${input}
            type="password"
            autocomplete="current-password"
            required
            value=${typed}
            onInput=${(event) => setTyped(event.target.value)}
          />
        <//>
        <${Checkbox} label="Stay signed in on this device" checked=${remember} onChange=${setRemember} />
        <${Problem} error=${action.error ?? signOutCause} />
        <button class="primary" aria-busy=${action.busy}>Sign in</button>
        <p class="hint">
          The key is the gateway's <code>HEADRACE_API_KEY</code>. <code>headrace up</code> prints it, with a
          link that signs you in.
        </p>
      </form>
    </main>
  `;
}
