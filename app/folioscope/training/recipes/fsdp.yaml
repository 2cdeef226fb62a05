# For `accelerate launch --config_file`: FSDP 2 on the eight GPUs of one machine.
compute_environment: LOCAL_MACHINE
distributed_type: FSDP
num_machines: 1
num_processes: 8
mixed_precision: bf16
fsdp_config:
  fsdp_version: 2
  fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP
  fsdp_reshard_after_forward: true
  fsdp_state_dict_type: SHARDED_STATE_DICT
  # Each process also loads an unsharded copy, for sampling and for image features.
  fsdp_cpu_ram_efficient_loading: false
  # The recipe's gradient_checkpointing does this without renaming weights.
  fsdp_activation_checkpointing: false
