"""The `kafka` interface of an embedded application. In a deployment, the workers read and write the topics."""
