import java.math.BigDecimal;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Objects;
import net.sf.saxon.s9api.XdmNode;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.processor.api.ContextualFixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/**
 * What the two auctions share: their inputs, and the tables above the valid bids. Every table is in RocksDB, behind
 * Streams' cache, and has a name by which interactive queries find it. The arguments are "messages" or "rows", and
 * then those of a peer.
 */
final class Auction {
    final Peer peer;
    final boolean takesMessages;
    final KTable<String, Rows.Item> items;

    Auction(String[] arguments) {
        takesMessages = arguments[0].equals("messages");
        peer = new Peer(Arrays.copyOfRange(arguments, 1, arguments.length));
        items = peer.builder.table(
            peer.in("items"), Consumed.with(Serdes.String(), Rows.ITEM), Rows.table("items", Rows.ITEM));
    }

    /** The bids that come as rows, by their ids. A tombstone withdraws one. */
    KTable<String, Rows.Bid> bidRows() {
        return peer.builder.stream(peer.in("bids"), Consumed.with(Serdes.String(), Serdes.String()))
            .mapValues((id, text) -> text == null ? null : Rows.Bid.parse(id, text))
            .toTable(Rows.table("bids", Rows.BID));
    }

    /** The bids that come as XML messages, by their items. Each has its offset as its id. */
    KStream<String, Rows.Bid> bidMessages() {
        return peer.builder.<String, byte[]>stream(peer.in("bids")).processValues(ReadBid::new);
    }

    /** Keeps the unsold items, the highest amounts and the winners, sends the winners' changes, and starts. */
    void finish(KTable<String, List<Rows.Bid>> validByItem) {
        items.leftJoin(
            validByItem, (item, valid) -> valid == null ? item.name() : null, Rows.table("unsold", Serdes.String()));
        validByItem.mapValues(bids -> highest(bids).toPlainString(), Rows.table("highest", Serdes.String()));
        peer.builder.addStateStore(
            Stores.keyValueStoreBuilder(Stores.persistentKeyValueStore("winners"), Serdes.String(), Rows.BIDS)
                .withCachingEnabled());
        validByItem.toStream()
            .processValues(SendLeads::new, "winners")
            .to(peer.out("leads"), Produced.with(Serdes.String(), Serdes.String()));
        peer.start();
    }

    private static BigDecimal highest(List<Rows.Bid> bids) {
        return bids.stream().map(Rows.Bid::amount).max(Comparator.naturalOrder()).orElseThrow();
    }

    /** The highest bids, one for each user, and without what tells a user's equal bids apart. */
    private static List<Rows.Bid> winners(List<Rows.Bid> bids) {
        BigDecimal highest = highest(bids).stripTrailingZeros();
        return bids.stream()
            .filter(bid -> bid.amount().compareTo(highest) == 0)
            .map(bid -> new Rows.Bid("", bid.user(), bid.item(), highest, 0))
            .distinct()
            .toList();
    }

    private static final class ReadBid extends ContextualFixedKeyProcessor<String, byte[], Rows.Bid> {
        @Override
        public void process(FixedKeyRecord<String, byte[]> record) {
            XdmNode bid = Query.parse(record.value()).getOutermostElement();
            String id = Long.toString(context().recordMetadata().orElseThrow().offset());
            var amount = new BigDecimal(bid.attribute("amount"));
            var row = new Rows.Bid(id, bid.attribute("user"), bid.attribute("item"), amount, record.timestamp() / 1000);
            context().forward(record.withValue(row));
        }
    }

    /** A KTable's stream lacks the old value, so the table of winners is a store that this processor keeps. */
    private static final class SendLeads extends ContextualFixedKeyProcessor<String, List<Rows.Bid>, String> {
        @Override
        public void process(FixedKeyRecord<String, List<Rows.Bid>> valid) {
            KeyValueStore<String, List<Rows.Bid>> store = context().getStateStore("winners");
            List<Rows.Bid> before = Objects.requireNonNullElse(store.get(valid.key()), List.of());
            List<Rows.Bid> after = valid.value() == null ? List.of() : winners(valid.value());
            if (!after.equals(before)) {
                store.put(valid.key(), after.isEmpty() ? null : after);
                send(valid, "removed", before, after);
                send(valid, "added", after, before);
            }
        }

        private void send(FixedKeyRecord<String, ?> cause, String tag, List<Rows.Bid> bids, List<Rows.Bid> except) {
            for (Rows.Bid bid : bids) {
                if (!except.contains(bid)) {
                    context().forward(cause.withValue("<" + tag + " user=\"" + escaped(bid.user()) + "\" item=\""
                        + escaped(bid.item()) + "\" amount=\"" + bid.amount().toPlainString() + "\"/>"));
                }
            }
        }

        private static String escaped(String text) {
            return text.replace("&", "&amp;").replace("<", "&lt;").replace("\"", "&quot;");
        }
    }
}
