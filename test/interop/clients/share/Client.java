import java.time.Duration;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/** A worker of share_test.go. Arguments: servers, topic, which also names the group. */
public final class Client {
  private Client() {}

  public static void main(String[] args) {
    Properties settings = new Properties();
    settings.put("bootstrap.servers", args[0]);
    settings.put("group.id", args[1]);
    settings.put("share.acknowledgement.mode", "explicit");
    try (var consumer = new KafkaShareConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
      consumer.subscribe(List.of(args[1]));
      while (true) {
        for (ConsumerRecord<String, String> record : consumer.poll(Duration.ofSeconds(1))) {
          AcknowledgeType outcome = outcome(record);
          if (outcome == AcknowledgeType.ACCEPT) {
            System.out.println("read " + record.value());
          }
          consumer.acknowledge(record, outcome);
        }
      }
    }
  }

  private static AcknowledgeType outcome(ConsumerRecord<String, String> record) {
    if (record.value().endsWith("reject")) {
      return AcknowledgeType.REJECT;
    }
    boolean first = record.deliveryCount().orElseThrow() == 1;
    return record.value().endsWith("release") && first ? AcknowledgeType.RELEASE : AcknowledgeType.ACCEPT;
  }
}
