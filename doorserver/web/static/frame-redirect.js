// Inside a frame, redirect to the cookie-less terminal page, where callers log in on the screen.

if (window.top !== window.self) location.replace("terminal");
