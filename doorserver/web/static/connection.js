// The WebSocket connection to the server, with a receive timeout and automatic reconnection.
// Nothing is queued, so a key pressed while disconnected is dropped. browser_call.py documents the
// messages.

// The server sends a heartbeat every 3 seconds, and drops keys once the reply is 4 seconds late.
const RECEIVE_TIMEOUT_MS = 8000;
const CONNECT_TIMEOUT_MS = 5000;
const INITIAL_BACKOFF_MS = 250;
const MAX_BACKOFF_MS = 3000;

const GOODBYE_MESSAGE = "Thanks for calling.";
const CONNECTION_LOST_MESSAGE =
  "The line dropped. Your progress is safe, and any open game will wait.";
const CONNECT_FAILED_MESSAGE = "The board did not answer.";

// The values are also those of the body's `data-state` attribute.
export const ConnectionState = Object.freeze({
  CONNECTING: "connecting",
  ONLINE: "online",
  RECONNECTING: "reconnecting",
  ENDED: "ended",
});

// The values of `next` in the server's `end` message that require an action.
const NextAction = Object.freeze({ RECONNECT: "redial", SIGN_IN: "sign-in" });

async function probePath(path) {
  const signal = AbortSignal.timeout(CONNECT_TIMEOUT_MS);
  const options = { method: "HEAD", cache: "no-store", signal };
  const response = await fetch(path, options).catch(() => null);
  return Boolean(response?.ok);
}

export class Connection {
  // `callbacks` has `onOpen()`, `onOutput(data)`, `onMessage(message)`,
  // `onStateChange(state, reason)` and `getResumeLocation()`. The connection reconnects
  // automatically only if `isSignedIn` is true.
  constructor(callbacks, isSignedIn) {
    this.callbacks = callbacks;
    this.isSignedIn = isSignedIn;
    this.socket = null;
    this.backoffMs = INITIAL_BACKOFF_MS;
    this.tabId = crypto.getRandomValues(new Uint32Array(2)).join("t");
    // Timers are suspended while a phone sleeps, so check the connection when the page resumes.
    document.addEventListener("visibilitychange", () => this.checkConnection());
    for (const eventType of ["online", "pageshow", "focus"]) {
      addEventListener(eventType, () => this.checkConnection());
    }
  }

  // Start a call at the player's request. Unlike a reconnection, it supersedes their other call.
  startCall() {
    this.hasBeenOnline = false;
    this.setState(ConnectionState.CONNECTING);
    this.openSocket();
  }

  // Send the player's input. A signed-in page drops it until the first screen has arrived, because
  // the player cannot yet see what it would do.
  sendInput(text) {
    if (this.state === ConnectionState.ONLINE || !this.isSignedIn) this.sendText(text);
  }

  sendText(text) {
    if (text) this.sendData(new TextEncoder().encode(text));
  }

  sendMessage(message) {
    this.sendData(JSON.stringify(message));
  }

  sendData(data) {
    if (this.socket?.readyState !== WebSocket.OPEN) return;
    if (this.hasTimedOut()) this.handleConnectionLost();
    else this.socket.send(data);
  }

  openSocket() {
    const url = new URL("play", location.href);
    url.protocol = url.protocol.replace("http", "ws");
    if (this.isSignedIn) {
      const [game, isInHand] = this.callbacks.getResumeLocation();
      url.search = new URLSearchParams({ tab: this.tabId, game });
      if (isInHand) url.searchParams.set("hand", 1);
      if (this.hasBeenOnline) url.searchParams.set("again", 1);
    }
    this.socket = new WebSocket(url);
    this.socket.binaryType = "arraybuffer";
    this.socket.onopen = () => {
      this.resetTimeout(RECEIVE_TIMEOUT_MS);
      this.callbacks.onOpen();
    };
    this.socket.onmessage = ({ data }) => this.handleMessage(data);
    this.socket.onclose = () => this.handleConnectionLost();
    this.resetTimeout(CONNECT_TIMEOUT_MS);
  }

  handleMessage(data) {
    this.resetTimeout(RECEIVE_TIMEOUT_MS);
    if (typeof data !== "string") {
      this.callbacks.onOutput(new Uint8Array(data));
      return;
    }
    const message = JSON.parse(data);
    if (message.beat) {
      this.sendMessage({ beat: true });
      if (message.draining) this.requestTransfer();
    } else if (message.end) {
      this.closeSocket(message.end.why || GOODBYE_MESSAGE, message.end.next);
    } else {
      if (this.state !== ConnectionState.ONLINE) {
        this.hasBeenOnline = true;
        this.backoffMs = INITIAL_BACKOFF_MS;
        this.setState(ConnectionState.ONLINE);
      }
      this.callbacks.onMessage(message);
    }
  }

  resetTimeout(timeoutMs) {
    this.lastActivityTime = Date.now();
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.handleConnectionLost(), timeoutMs);
  }

  hasTimedOut() {
    return Date.now() - this.lastActivityTime > RECEIVE_TIMEOUT_MS;
  }

  handleConnectionLost() {
    const reason = this.hasBeenOnline ? CONNECTION_LOST_MESSAGE : CONNECT_FAILED_MESSAGE;
    this.closeSocket(reason, NextAction.RECONNECT);
  }

  closeSocket(reason, nextAction) {
    clearTimeout(this.timer);
    Object.assign(this.socket, { onopen: null, onmessage: null, onclose: null });
    this.socket.close();
    this.socket = null;
    if (nextAction === NextAction.SIGN_IN) {
      location.replace("sign-in");
    } else if (nextAction === NextAction.RECONNECT && this.isSignedIn) {
      if (this.state !== ConnectionState.RECONNECTING) {
        this.setState(ConnectionState.RECONNECTING, reason);
      }
      this.scheduleReconnect();
    } else {
      this.setState(ConnectionState.ENDED, reason);
    }
  }

  // Use exponential backoff with jitter, so that clients do not all reconnect at once after a
  // server restart.
  scheduleReconnect() {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.reconnect(), this.backoffMs * (0.5 + Math.random() / 2));
    this.backoffMs = Math.min(2 * this.backoffMs, MAX_BACKOFF_MS);
  }

  // Probe with an HTTP request first, because browsers delay each WebSocket after a failed one.
  async reconnect() {
    if (document.hidden) return;
    const isReachable = await probePath("manifest.webmanifest");
    if (this.state !== ConnectionState.RECONNECTING || this.socket) return;
    if (isReachable) this.openSocket();
    else this.scheduleReconnect();
  }

  // A draining server fails the health check, so a success means that another server answered.
  // Without one, the call continues until its server stops.
  async requestTransfer() {
    if (await probePath("healthz")) this.sendMessage({ transfer: true });
  }

  checkConnection() {
    if (this.socket && this.hasTimedOut()) this.handleConnectionLost();
    else if (!this.socket && this.state === ConnectionState.RECONNECTING) this.reconnect();
  }

  setState(state, reason = "") {
    this.state = state;
    this.callbacks.onStateChange(state, reason);
  }
}
