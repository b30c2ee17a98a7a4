"""The public `check`: many models, a policy, stored certificates, and a finding for each requirement."""
