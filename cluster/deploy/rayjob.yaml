# One solve on a Ray cluster of its own. It needs KubeRay 1.6 or later, the image from the
# Dockerfile beside this file, and a ReadWriteMany claim, beliefmesh-data, that holds the model.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: beliefmesh
spec:
  entrypoint: >-
    beliefmesh solve /data/model.uai --task map --workers 3 --progress
    --checkpoint /data/checkpoint --output /data/model.map
  backoffLimit: 2 # a retry gets a new cluster, and resumes from the checkpoint
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 60
  submitterPodTemplate:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: &user
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch # or each mount makes the kernels group-writable
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: submitter
          image: &image beliefmesh:0.1.0
          securityContext: &unprivileged
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          resources:
            limits: {cpu: "1", memory: 1Gi}
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token # KubeRay makes a Secret and gives it to each pod
    headGroupSpec:
      rayStartParams:
        num-cpus: "0" # the driver runs here, and no worker does
      template:
        spec:
          automountServiceAccountToken: false
          securityContext: *user
          containers:
            - name: head
              image: *image
              securityContext: *unprivileged
              env: &environment
                # Kernels are compiled for the node's own processor, once for all pods and jobs.
                - {name: NUMBA_CACHE_DIR, value: /data/kernels}
              resources:
                limits: {cpu: "2", memory: 8Gi}
              volumeMounts: &mounts
                - {name: data, mountPath: /data}
                - {name: object-store, mountPath: /dev/shm}
          volumes: &volumes
            - name: data
              persistentVolumeClaim: {claimName: beliefmesh-data}
            - name: object-store
              emptyDir: {medium: Memory, sizeLimit: 3Gi} # Ray takes 30% of a pod's memory
    workerGroupSpecs:
      - groupName: shards
        replicas: 3
        minReplicas: 3
        maxReplicas: 3
        rayStartParams: {}
        template:
          spec:
            automountServiceAccountToken: false
            securityContext: *user
            containers:
              - name: worker
                image: *image
                securityContext: *unprivileged
                env: *environment
                resources:
                  limits: {cpu: "4", memory: 8Gi}
                volumeMounts: *mounts
            volumes: *volumes
