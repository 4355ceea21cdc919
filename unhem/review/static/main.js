// The entry point: routes to the overview or to one lecture's page.
import { showError } from "./dom.js";
import { showLecture } from "./lecture.js";
import { showOverview } from "./overview.js";

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  showError(event.reason.message);
});

const lectureId = location.pathname.match(/^\/lectures\/(\w+)/)?.[1];
if (lectureId) showLecture(lectureId);
else showOverview();
