//! End-to-end tests: the built `hotspur` against the live kernel and real peers.
