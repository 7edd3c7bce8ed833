// Written by hand: one step on two TPU replicas, with two of the host's ops among those of the step.
!vector = tensor<2xf32>
!variable = tensor<!tf_type.resource<tensor<2xf32>>>

func.func @main(%x0: !vector, %x1: !vector, %rate: !vector, %w: !variable) -> (!vector, !vector, !vector) {
  "tf.TPUReplicateMetadata"() {_tpu_replicate = "step", num_replicas = 2 : i64} : () -> () loc("metadata")
  %x = "tf.TPUReplicatedInput"(%x0, %x1) : (!vector, !vector) -> !vector loc("x")
  %loss = "tf.Square"(%x) {_tpu_replicate = "step"} : (!vector) -> !vector loc("loss")
  %change = "tf.Neg"(%rate) : (!vector) -> !vector loc("change")
  "tf.AssignAddVariableOp"(%w, %change) {_tpu_replicate = "step"} : (!variable, !vector) -> () loc("update")
  %peek = "tf.ReadVariableOp"(%w) : (!variable) -> !vector loc("peek")
  %scaled = "tf.Mul"(%loss, %change) {_tpu_replicate = "step"} : (!vector, !vector) -> !vector loc("scaled")
  %y:2 = "tf.TPUReplicatedOutput"(%scaled) : (!vector) -> (!vector, !vector) loc("y")
  return %y#0, %y#1, %peek : !vector, !vector, !vector
}
