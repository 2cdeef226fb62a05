# For `accelerate launch --config_file`: DeepSpeed's stage 2 on the eight GPUs of one machine. Install deepspeed first.
compute_environment: LOCAL_MACHINE
distributed_type: DEEPSPEED
num_machines: 1
num_processes: 8
mixed_precision: bf16
deepspeed_config:
  zero_stage: 2
  zero3_init_flag: false
  offload_optimizer_device: none
  offload_param_device: none
