//! Reads Hadoop's XML configuration into typed settings.
