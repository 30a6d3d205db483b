---
collections:
  # Your mirror of gpuhold, at a tag or a commit. Name the same in execution-environment.yml.
  - name: https://git.example.com/gpuhold.git
    type: git
    version: main
