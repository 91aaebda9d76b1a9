// Callboard as an MCP host.
import { isolated } from './isolated.mjs';

isolated('server-everything on three transports, and server-filesystem behind an agent', 'host/reference.mjs');
isolated('a 2026-07-28 server on the Python SDK', 'host/python.mjs');
isolated('the conformance suite, as a client', 'host/conformance.mjs');
isolated('the example servers and recipes', 'host/examples.mjs');
isolated('config files that real clients wrote', 'host/imports.mjs');
