format: jb-book
root: index
parts:
  - caption: Order and pruning
    chapters:
      - file: lessons/01_tour
      - file: lessons/02_building
      - file: lessons/03_ordering
      - file: lessons/04_pruning
  - caption: Constants
    chapters:
      - file: lessons/05_constants
      - file: lessons/06_jit_compile
  - caption: Send and Recv
    chapters:
      - file: lessons/07_tokens
      - file: lessons/07b_jax_tokens
      - file: lessons/08_across_a_channel
      - file: lessons/09_deadlock
      - file: lessons/10_pipeline
  - caption: Races, devices and the bridge
    chapters:
      - file: lessons/11_races
      - file: lessons/12_devices
      - file: lessons/12b_send_and_recv
      - file: lessons/12c_loops_across_devices
      - file: lessons/13_bridge
  - caption: On your own
    chapters:
      - file: lessons/14_your_analysis
      - file: lessons/14b_liveness_and_cse
      - file: lessons/15_your_model
      - file: lessons/16_harder
  - caption: Manual
    chapters:
      - file: playground
      - file: workbench
      - file: python
      - file: commands
      - file: files
      - file: graphdef
      - file: hlo
      - file: stablehlo
      - file: dumps
      - file: running
      - file: partition
  - caption: Reference
    chapters:
      - file: glossary
      - file: rules
      - file: constants
      - file: jit
      - file: shapes
      - file: bridge
      - file: departures
      - file: generated/api
      - file: generated/command_line
      - file: evidence
  - caption: Teaching and contributing
    chapters:
      - file: instructors
      - file: architecture
      - file: contributing
