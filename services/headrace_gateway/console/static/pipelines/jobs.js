/** What the pages need to know of pipelines and their jobs. */

import { path } from "../lib/api.js";
import { dateTime } from "../lib/format.js";

export const pipelinePath = (id) => path`/pipelines/${id}`;
export const jobPath = (job) => path`/pipelines/${job.pipeline_id}/jobs/${job.id}`;

export const hasEnded = (job) => ["Stopped", "Finished", "Failed"].includes(job.state);

/** This API's times are microseconds. */
export const moment = (micros) => dateTime(micros && micros / 1000);

export const sourcesOf = ({ nodes, edges }) =>
  nodes.filter((node) => edges.every((edge) => edge.dest_id !== node.node_id));

export const sinksOf = ({ nodes, edges }) =>
  nodes.filter((node) => edges.every((edge) => edge.src_id !== node.node_id));

export const hasOutput = (graph) => graph.nodes.some((node) => node.operator === "preview");

/** Errors and checkpoints call a node `operator_<node_id>`. */
export const nodeCalled = (graph, id) => graph.nodes.find((node) => `operator_${node.node_id}` === id);
