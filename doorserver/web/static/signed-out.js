// The sign-in page's script. It deletes the saved location, which ends with its sign-in.

import { clearResumeState } from "./storage.js";

clearResumeState();
