//! The objects that the generated repositories are made of. The first file is shaped like Flux, and the others refer
//! to one another in the ways that kustomize follows.

pub(super) const CONTROLLERS: &str = r#"
apiVersion: v1
kind: Namespace
metadata: {name: flux, labels: {part-of: flux}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: things.example.com, labels: {part-of: flux}}
spec: {group: example.com, containers: [{image: registry.example/flux/source}]}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: source, namespace: flux, labels: {part-of: flux, component: source}}
imagePullSecrets: [{name: login}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: reader}
rules: [{resources: [configmaps], verbs: [get], resourceNames: [settings, other]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: reader, labels: {part-of: flux}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reader}
subjects:
- {kind: ServiceAccount, name: source, namespace: flux}
- {kind: ServiceAccount, name: helm, namespace: flux}
- {kind: ServiceAccount, name: default, namespace: other}
---
apiVersion: v1
kind: Service
metadata: {name: source, namespace: flux, labels: {part-of: flux, component: source}}
spec:
  selector: {app: source}
  ports: [{name: http, port: 80, protocol: TCP}, {name: dns, port: 53, protocol: UDP}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: source, namespace: flux, labels: {part-of: flux, component: source}, annotations: {team: a}}
spec:
  replicas: 1
  template:
    metadata: {labels: {app: source}}
    spec:
      serviceAccountName: source
      securityContext: {fsGroup: 1337}
      containers:
      - name: manager
        image: registry.example/flux/source:v1.2.3
        args: [--a, --b, --c]
        env: [{name: A, value: a}, {name: B, valueFrom: {configMapKeyRef: {name: settings, key: a}}}]
        ports: [{containerPort: 9090, protocol: TCP}, {containerPort: 8080, protocol: TCP}]
        resources: {limits: {cpu: 1000m, memory: 1Gi}}
        volumeMounts: [{name: data, mountPath: /data}, {name: tmp, mountPath: /tmp}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}, {name: tmp, emptyDir: {}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: helm, namespace: flux, labels: {part-of: flux, component: helm}}
spec:
  template:
    spec:
      priorityClassName: critical
      tolerations: [{key: a, operator: Exists}]
      topologySpreadConstraints: [{topologyKey: zone, whenUnsatisfiable: DoNotSchedule, maxSkew: 1}]
      containers:
      - {name: manager, image: 'localhost:5000/helm@sha256:abc', args: [--a], envFrom: [{configMapRef: {name: settings}}]}
      - {name: proxy, image: proxy, ports: [{containerPort: 1}, {containerPort: 2}]}
---
apiVersion: example.com/v1
kind: Thing
metadata: {name: root, namespace: flux}
spec: {prune: true, env: [{name: A, value: a}], jobs: [{containers: [{name: manager, image: proxy:1}]}]}
"#;

pub(super) const OTHERS: [&str; 13] = [
    "{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: flux}}",
    "{apiVersion: v1, kind: ServiceAccount, metadata: {name: helm}}",
    "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: flux, finalizers: [a]}, spec: {storageClassName: fast}}",
    "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast}}\n---\n\
     {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: critical}}",
    "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: other, namespace: flux, annotations: {a: 1.10, b: yes, c: , d: null}}\n\
     data: {a: yes, b: 2030-01-31, c: 'on'}",
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: local, annotations: {config.kubernetes.io/local-config: 'true'}}}",
    "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: reader, namespace: flux}}\n---\n\
     {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: reader, namespace: flux}, \
     roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader}, subjects: [{kind: ServiceAccount, name: helm}]}",
    "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: far, namespace: other}, \
     roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reader}, \
     subjects: [{kind: ServiceAccount, name: source, namespace: flux}, {kind: User, name: helm}]}",
    "{apiVersion: batch/v1, kind: CronJob, metadata: {name: helm, namespace: flux}, spec: {jobTemplate: {spec: {template: {spec: \
     {serviceAccountName: source, containers: [{name: manager, image: proxy}], volumes: [{name: a, secret: {secretName: login}}]}}}}}}",
    "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: source, namespace: flux}, spec: {serviceName: source, \
     volumeClaimTemplates: [{spec: {storageClassName: fast}}], template: {spec: {containers: [{name: manager, \
     ports: [{containerPort: 8080, protocol: TCP}]}], volumes: [{name: a, image: {reference: proxy}}]}}}}",
    "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: helm, namespace: flux}, \
     spec: {scaleTargetRef: {kind: Deployment, name: helm}}}",
    "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: gate}, \
     webhooks: [{name: a, clientConfig: {service: {name: source, namespace: flux}}}]}",
    "{apiVersion: v1, kind: List, items: [{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: hook, namespace: flux, \
     annotations: {nginx.ingress.kubernetes.io/auth-secret: login}}, spec: {defaultBackend: {service: {name: source}}}}]}",
];
