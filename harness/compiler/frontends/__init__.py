"""From a framework's graph to Relax. TVM's frontends convert each operator, and these keep the framework's rules."""
