// Store the door that a `?door=CODE` link names, so that it is opened after any sign-in.

import { saveRequestedDoor } from "./storage.js";

const doorCode = new URLSearchParams(location.search).get("door");
if (doorCode) {
  saveRequestedDoor(doorCode.slice(0, 32));
  history.replaceState(null, "", location.pathname); // so that a reload does not open it again
}
