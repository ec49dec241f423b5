# Two machines with four GPUs each. --out must be a folder that both see. On each, with RANK 0 or 1:
#   accelerate launch --config_file machines.yaml --machine_rank RANK --main_process_ip FIRST_MACHINE \
#     -m fairattn train RECIPE --out SHARED_FOLDER
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 2
num_processes: 8
main_process_port: 29500
rdzv_backend: static
same_network: true
gpu_ids: all
mixed_precision: bf16
use_cpu: false
