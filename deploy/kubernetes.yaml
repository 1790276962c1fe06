# Three nodes that are each broker and controller. Needs Kubernetes 1.28 or later.
# Name your image below, then: kubectl apply -f deploy/kubernetes.yaml
# Clients inside the cluster use tidemark.NAMESPACE.svc:9092.
apiVersion: v1
kind: Service
metadata:
  name: tidemark
spec:
  selector: {app.kubernetes.io/name: tidemark}
  ports:
    - {name: kafka, port: 9092}
    - {name: http, port: 8080}
---
apiVersion: v1
kind: Service
metadata:
  name: tidemark-nodes
spec:
  clusterIP: None
  # Nodes must find each other to become ready.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: tidemark}
  ports:
    - {name: kafka, port: 9092}
    - {name: controller, port: 9093}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tidemark
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: tidemark}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tidemark
spec:
  replicas: 3
  serviceName: tidemark-nodes
  # A cluster is founded only once all its voters are up.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: tidemark}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tidemark}
    spec:
      terminationGracePeriodSeconds: 180
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: tidemark}
      containers:
        - name: tidemark
          image: registry.example.com/tidemark:VERSION
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: KAFKA_NODE_ID
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}
            - name: NODES
              value: tidemark-nodes.$(NAMESPACE).svc
            - name: KAFKA_PROCESS_ROLES
              value: broker,controller
            - name: KAFKA_CONTROLLER_QUORUM_VOTERS
              value: 0@tidemark-0.$(NODES):9093,1@tidemark-1.$(NODES):9093,2@tidemark-2.$(NODES):9093
            - name: KAFKA_CONTROLLER_LISTENER_NAMES
              value: CONTROLLER
            - name: KAFKA_LISTENERS
              value: PLAINTEXT://:9092,CONTROLLER://:9093
            - name: KAFKA_ADVERTISED_LISTENERS
              value: PLAINTEXT://tidemark-$(KAFKA_NODE_ID).$(NODES):9092
            - name: KAFKA_DEFAULT_REPLICATION_FACTOR
              value: "3"
            - name: KAFKA_MIN_INSYNC_REPLICAS
              value: "2"
            - name: KAFKA_TIDEMARK_HTTP_LISTEN
              value: ":8080"
          ports:
            - {name: kafka, containerPort: 9092}
            - {name: controller, containerPort: 9093}
            - {name: http, containerPort: 8080}
          # Recovering large logs after a crash can take minutes.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 900
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            requests: {cpu: 500m, memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/tidemark}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
