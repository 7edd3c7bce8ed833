"""Effect ordering: which ops must keep their order, because of what they read and write.

The rule has four steps. Read them in this order:

1. declared.py  What does each op say of itself?                       An AssignVariableOp writes its operand 0.
2. aliases.py   Which resources may each handle stand for?             That operand is the variable v.
3. accesses.py  What does each op access, with its regions and calls?  So the op writes v.
4. rule.py      Which op waits for which?                              It waits for the reads of v before it.

Step 3 asks exemptions.py which ops have no effect, and stand_ins.py for a short cut that changes no answer.
result.py and aliases_result.py give the answers, and why.py, stages.py and resources.py put them into words.
hazards.py finds the places where TensorFlow's answer may surprise, and blind_spots.py lists what each step adds to it.

The kernels hold lists of lists as a `Ragged`, and `row(lists, i)` is list i (ir/kernel.py). What TensorFlow calls a
self-dependent resource is `lone` in a program's facts.
"""
