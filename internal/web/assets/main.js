import { connect } from "./live.js";
import "./dialog.js";
import "./machines.js";

connect();
