# A statevec cluster on AWS: a CPU head, and spot GPU workers that come and go. From this folder:
#
#     ray up cluster.yaml
#     ray submit cluster.yaml ray_jobs/sweep.py -- configs/paper.yaml --out s3://BUCKET/paper
#     ray down cluster.yaml
#
# First deploy aws.yaml, as docs/clusters.md shows, and put its security group under SecurityGroupIds below.
cluster_name: statevec
auth_mode: token
max_workers: 4
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

# Three things must agree on CUDA: torch 2.13, which pip installs for CUDA 13.0; this image; and the machines'
# driver, which must be 580 or later. Without `ImageId`, Ray would start Ubuntu 18.04 with CUDA 11.2.
docker:
  container_name: statevec
  image: rayproject/ray:2.61.0-py311-cu130
  pull_before_run: false
  run_options: ["--ulimit nofile=65536:65536"]

head_node_type: head
available_node_types:
  head:
    # No cores for Ray: the head holds the driver and the trials' small processes, and trains nothing.
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.2xlarge
      # EC2 looks up AWS's latest Deep Learning Base image for the region. An AMI's id here pins one.
      # Whoever starts a machine, the head included, needs ssm:GetParameters for that.
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      # Without this key, Ray would make a group that opens SSH to every address.
      SecurityGroupIds: &firewall [sg-REPLACE-WITH-THE-OUTPUT-OF-AWS-YAML]
      IamInstanceProfile: {Name: statevec-head}
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 48, GPU: 4}
    node_config:
      InstanceType: g5.12xlarge
      ImageId: *image
      InstanceMarketOptions: {MarketType: spot}
      SecurityGroupIds: *firewall
      IamInstanceProfile: {Name: statevec-worker}
      BlockDeviceMappings: *disk

# Studies and their data files travel with this folder. `ray up --no-restart` copies it again.
file_mounts:
  ~/project: .
rsync_exclude: [.git, .venv, .tools, /results, __pycache__]

setup_commands:
  - cd ~/project && pip install --constraint constraints.txt .
head_setup_commands:
  - pip install boto3
# A worker whose GPU torch cannot use does not join, and `ray monitor cluster.yaml` shows why.
worker_setup_commands:
  - python -c "from statevec.model.cuda import gpu_fault; raise SystemExit(gpu_fault(0))"

# Ray's defaults would open the dashboard, which runs any job, to every address, and would let a second
# `ray up` end a running sweep.
head_start_ray_commands:
  - >-
    ray start --head --port=6379 --object-manager-port=8076 --dashboard-host=127.0.0.1
    --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076 --disable-usage-stats
