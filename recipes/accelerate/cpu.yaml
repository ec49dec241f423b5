# Two processes on one machine's CPUs. accelerate starts several only under MULTI_GPU, so tell them that they have none:
#   ACCELERATE_USE_CPU=true OMP_NUM_THREADS=1 accelerate launch --config_file cpu.yaml -m fairattn train RECIPE
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 2
main_process_ip: 127.0.0.1
mixed_precision: "no"
use_cpu: false
