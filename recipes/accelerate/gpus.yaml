# The GPUs of one machine. Set num_processes to their number.
#   accelerate launch --config_file gpus.yaml -m fairattn train RECIPE
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 2
gpu_ids: all
mixed_precision: bf16
use_cpu: false
