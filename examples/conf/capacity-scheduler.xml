<?xml version="1.0"?>
<!-- Two queues. A running manager takes up changes to this file as soon as it is saved. -->
<configuration>
  <property>
    <name>yarn.scheduler.capacity.root.queues</name>
    <value>default,batch</value>
  </property>

  <!-- When both are busy, they split the cluster 75 to 25. -->
  <property>
    <name>yarn.scheduler.capacity.root.default.capacity</name>
    <value>75</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.batch.capacity</name>
    <value>25</value>
  </property>

  <!-- A queue borrows what the other leaves idle, up to its maximum. -->
  <property>
    <name>yarn.scheduler.capacity.root.batch.maximum-capacity</name>
    <value>50</value>
  </property>

  <!-- Without these, no one user could have more than the queue's own share. -->
  <property>
    <name>yarn.scheduler.capacity.root.default.user-limit-factor</name>
    <value>-1</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.batch.user-limit-factor</name>
    <value>-1</value>
  </property>
</configuration>
