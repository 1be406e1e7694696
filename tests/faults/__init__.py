"""A harness that breaks a running pipeline, and an auditor that reads only its topics."""
