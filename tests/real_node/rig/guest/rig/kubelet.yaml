apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication:
  anonymous: {enabled: false}
  webhook: {enabled: false}
  x509: {clientCAFile: /rig/clients.crt}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
clusterDNS: [10.0.2.15]
clusterDomain: cluster.local
resolvConf: ""
runtimeRequestTimeout: 15m
# Small, so that a test can fill them.
containerLogMaxSize: 64Ki
containerLogMonitorInterval: 3s
# These spare the emulated processor.
localStorageCapacityIsolation: false
volumeStatsAggPeriod: -1s
imageGCHighThresholdPercent: 100
