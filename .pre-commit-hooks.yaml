- id: rnncert
  name: rnncert
  description: Check recurrent models against the policy in rnncert.toml or pyproject.toml.
  entry: rnncert check
  language: python
  # The policy names the models, and a change to it or to a data file matters as much as one to a model.
  pass_filenames: false
  always_run: true
