"""The order of the stages: config, plan, environment, run, results, verdict, report."""
