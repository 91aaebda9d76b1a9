//! Model providers and the agents that use them.
