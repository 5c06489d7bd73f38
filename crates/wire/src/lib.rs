//! Hadoop's messages, RPC, SASL and tokens.
